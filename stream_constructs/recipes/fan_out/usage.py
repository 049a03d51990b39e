"""What `FanOut` adds to the bill."""

from aws_cdk import aws_events as events
from aws_cdk import aws_sns as sns

from stream_constructs.protocol.schema import StreamSchema
from stream_constructs.protocol.usage import PLAIN_JSON, Footprint, Usage, image_count

_ENVELOPE_BYTES = 400


def footprint(schema: StreamSchema, target: sns.ITopic | events.IEventBus) -> Footprint:
    def message(price: str, shared_by: int = 1) -> Usage:
        return Usage(
            price=price,
            bytes=_ENVELOPE_BYTES,
            items=PLAIN_JSON * image_count(schema.view_type),
            shared_by=shared_by,
            max_bytes=256 * 1024,
        )

    if not hasattr(target, "topic_arn"):
        usage = [message("event")]
    elif getattr(target, "fifo", False):
        usage = [message("sns_fifo_message"), message("sns_fifo_gb")]
    else:
        usage = [message("sns_request", shared_by=10)]
    notes = ["Deliveries to subscribers are left out."]
    return Footprint(usage=usage, batch_ms=11, change_ms=0.25, notes=notes)
