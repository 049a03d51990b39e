"""Exact counts and sums for each group of a table's items."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from aws_cdk import Duration
from aws_cdk import aws_dynamodb as dynamodb

from stream_constructs.cdk.binding import Binding
from stream_constructs.cdk.consumer import StreamConsumer
from stream_constructs.cdk.errors import ConfigurationError
from stream_constructs.cdk.handler import HandlerConfig
from stream_constructs.protocol.manifest import Replay
from stream_constructs.protocol.mirror import FunctionMirror
from stream_constructs.recipes.aggregates import usage
from stream_constructs.recipes.aggregates.key_part import KeyPart, part_setting
from stream_constructs.recipes.aggregates.settings import (
    CONTRIBUTIONS_KEY,
    TOTALS_KEY,
    AggregatesSettings,
    PartSetting,
)
from stream_constructs.recipes.function import create_recipe_function
from stream_constructs.recipes.selecting import SelectingHandler


@dataclass(frozen=True, kw_only=True)
class Aggregates(SelectingHandler):
    """Keeps a table with one row for each group of items: how many there are, and their sums.

    Run a backfill after adding it to a table that has items, and after changing any argument.

    Attributes:
        group_by: The attributes, or parts of keys, whose values make a group. With none, all items
            are one group.
        sums: The number attributes to add up.
    """

    group_by: str | KeyPart | Sequence[str | KeyPart] = ()
    sums: str | Sequence[str] = ()

    @staticmethod
    def totals_of(consumer: StreamConsumer) -> dynamodb.ITable:
        """Return the table in which a consumer keeps its totals."""
        table = consumer.resources.get("totals")
        if not isinstance(table, dynamodb.Table):
            raise ConfigurationError(
                consumer, "keeps no totals; pass totals_of a consumer whose handler is Aggregates"
            )
        return table

    def bind(self, binding: Binding) -> HandlerConfig:
        binding.require_images("Aggregates")
        binding.require_order("Aggregates")
        group_by, parts = self._grouping(binding)
        sums = binding.attribute_names("sums", self.sums)
        reads = {"group_by": [*group_by, *(part.of for part in parts)], "sums": sums}
        selection = self._selection(binding, reads=reads)
        for name, key_type in (binding.source.schema.keys or {}).items():
            if name in sums and key_type != "N":
                raise binding.error(
                    f"sums names {name!r}, a key of type {key_type}; only numbers can be summed"
                )

        totals = _create_table(binding, "Totals", TOTALS_KEY)
        contributions = _create_table(binding, "Contributions", CONTRIBUTIONS_KEY)
        settings = AggregatesSettings(
            totals_table=totals.table_name,
            contributions_table=contributions.table_name,
            group_by=group_by,
            parts=parts,
            sums=sums,
            selection=selection,
        )
        create_recipe_function(binding, "aggregates", settings)
        binding.permissions.allow(
            ["dynamodb:BatchGetItem", "dynamodb:DeleteItem", "dynamodb:PutItem", "dynamodb:Scan"],
            [totals.table_arn, contributions.table_arn],
        )
        binding.permissions.allow(
            ["dynamodb:DescribeTable", "dynamodb:UpdateItem"], [contributions.table_arn]
        )
        binding.writes_to(totals)
        binding.permissions.allow_key(totals.encryption_key)
        binding.uses(usage.footprint(totals, contributions))
        return HandlerConfig(
            # The fuller a batch, the fewer times a hot group is written.
            mapping_defaults={"batch_size": 1000, "max_batching_window": Duration.seconds(1)},
            replay=Replay.CURRENT_STATE,
            filter_hint=self._where_hint,
            mirror=FunctionMirror(selection=selection),
            resources={"totals": totals, "contributions": contributions},
        )

    def _grouping(self, binding: Binding) -> tuple[list[str], list[PartSetting]]:
        given = [self.group_by] if isinstance(self.group_by, KeyPart) else self.group_by
        parts = []
        if isinstance(given, list | tuple | set | frozenset):
            parts = [part_setting(binding, each) for each in given if isinstance(each, KeyPart)]
            given = type(given)(each for each in given if not isinstance(each, KeyPart))
        attributes = binding.attribute_names("group_by", cast("Sequence[str]", given))
        names = [*attributes, *(part.name for part in parts)]
        for name in names:
            if names.count(name) > 1:
                raise binding.error(f"group_by has {name!r} twice; give the KeyPart another name")
        return attributes, sorted(parts, key=lambda part: part.name)


def _create_table(binding: Binding, id: str, key: str) -> dynamodb.Table:
    # Not TableV2: it refuses a customer key in a stack with no Region, and transactions do not
    # span replicas.
    return dynamodb.Table(
        binding.scope,
        id,
        partition_key=dynamodb.Attribute(name=key, type=dynamodb.AttributeType.STRING),
        billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
        encryption_key=binding.source.table.encryption_key,
        point_in_time_recovery_specification=dynamodb.PointInTimeRecoverySpecification(
            point_in_time_recovery_enabled=True
        ),
        removal_policy=binding.removal_policy,
    )
