"""What `Moderation` adds to the bill."""

from collections.abc import Iterator

from aws_cdk import aws_dynamodb as dynamodb

from stream_constructs.protocol.usage import Footprint, Usage
from stream_constructs.recipes.moderation.guardrails import Guardrails
from stream_constructs.recipes.moderation.own_checker import OwnChecker
from stream_constructs.recipes.moderation.settings import ModerationSettings

_VERDICT_BYTES = 250
_FINDINGS_BYTES = 300
_FINDINGS_DAYS = 30
_LANGUAGE_CHECKS = 0.2
"""For each text, as measured on real comments. Most are plainly English, and need none."""


def footprint(
    settings: ModerationSettings,
    table: dynamodb.ITable,
    ledger: dynamodb.ITable,
    checker: Guardrails | OwnChecker | None,
) -> Footprint:
    items, records = table.node.path, ledger.node.path
    usage = [
        # It reads once to judge, and again when its own verdict comes down the stream.
        Usage(price="read_unit", table=items, count=2, items=1),
        Usage(price="read_unit", table=records, count=4),
        Usage(price="write_unit", table=items, items=1, bytes=_VERDICT_BYTES),
        Usage(
            price="write_unit", table=records, bytes=_FINDINGS_BYTES, kept_for_days=_FINDINGS_DAYS
        ),
    ]
    notes = ["Each change is taken to bring new content. Rejections and reviews are left out."]
    if settings.image_attribute:
        usage += [Usage(price="s3_get"), Usage(price="rekognition_image")]
        notes.append("Each item is taken to have an image.")
    if isinstance(checker, OwnChecker):
        notes.append("Whatever your checker calls is left out.")
    elif checker:
        texts = len(settings.text_attributes)
        # The write is its turn under the account's quota.
        usage += [
            Usage(price="guardrail_unit", texts=texts),
            Usage(price="write_unit", table=records),
        ]
    else:
        usage += _comprehend(settings)
    return Footprint(usage=usage, batch_ms=100, change_ms=2.2, notes=notes)


def _comprehend(settings: ModerationSettings) -> Iterator[Usage]:
    calls = 1.0 + bool(settings.personal_data_bands)
    calls += _LANGUAGE_CHECKS if settings.english_confidence else 0
    if texts := len(settings.text_attributes):
        yield Usage(price="comprehend_unit", count=calls * texts, texts=1)
