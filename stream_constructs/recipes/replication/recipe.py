"""Keeping another table equal to this one."""

from dataclasses import KW_ONLY, dataclass

from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam

from stream_constructs.cdk.binding import Binding
from stream_constructs.cdk.handler import HandlerConfig
from stream_constructs.cdk.known import is_token
from stream_constructs.protocol.manifest import Replay
from stream_constructs.protocol.mirror import TableMirror
from stream_constructs.protocol.selection import Selection
from stream_constructs.recipes.function import create_recipe_function
from stream_constructs.recipes.replication import usage
from stream_constructs.recipes.replication.settings import ReplicationSettings
from stream_constructs.recipes.replication.target import READ_ACTIONS, Target
from stream_constructs.recipes.selecting import SelectingHandler
from stream_constructs.runtime.handlers import MAX_CONCURRENCY

_ARCHIVE_ACTIONS = ("dynamodb:DeleteItem", "dynamodb:PutItem", "dynamodb:UpdateItem")


@dataclass(frozen=True)
class Replication(SelectingHandler):
    """Copies every insert, update and delete to a table with the same keys, adding nothing.

    Attributes:
        target: In another Region or account, it must be imported or have a `table_name`.
        role: The role to write with, which a target in another account needs.
        keep_expired: Leave items in the target when their time to live removes them here.
        time_to_live_attribute: For `keep_expired`, if the source is imported.
        concurrency: How many requests to the target may overlap.
    """

    target: dynamodb.ITable
    _: KW_ONLY
    role: iam.IRole | None = None
    keep_expired: bool = False
    time_to_live_attribute: str | None = None
    concurrency: int = ReplicationSettings.concurrency

    def bind(self, binding: Binding) -> HandlerConfig:
        binding.require_order("Replication")
        binding.require_images(
            "keep_expired" if self.keep_expired else "Replication", old=self.keep_expired
        )
        self._check_options(binding)
        target = Target(binding, self.target, self.role)
        archive_by = self._ttl_attribute(binding, target) if self.keep_expired else None
        selection = self._selection(binding)
        mirror = TableMirror(
            table=target.address,
            region=target.env.region,
            role_arn=self.role.role_arn if self.role else None,
            keep=self._keep(binding, selection, archive_by),
            omit=selection.omit,
            where=selection.where,
            archive_by=archive_by,
        )
        settings = ReplicationSettings(
            mirror=mirror,
            source=binding.source.table_address if archive_by else "",
            concurrency=self.concurrency,
        )
        create_recipe_function(binding, "replication", settings)
        actions = ["dynamodb:BatchWriteItem", *(_ARCHIVE_ACTIONS if archive_by else ())]
        if archive_by:
            source = binding.source.table
            binding.permissions.allow(["dynamodb:BatchGetItem"], [source.table_arn])
            binding.permissions.allow_key(source.encryption_key)
        target.allow(binding.permissions, actions)
        binding.writes_to(self.target)
        target.equip_role(actions)
        binding.uses(usage.footprint(self.target))
        return HandlerConfig(
            mapping_defaults={"batch_size": 1_000},
            replay=Replay.CURRENT_STATE,
            filter_hint=self._where_hint,
            mirror=mirror,
            allow_operator=lambda permissions: target.allow(permissions, READ_ACTIONS),
        )

    def _check_options(self, binding: Binding) -> None:
        if not hasattr(self.target, "table_arn"):
            raise binding.error(
                f"target must be a table, got a {type(self.target).__name__}; "
                "for a StreamTable, pass its .table"
            )
        if not (is_token(self.concurrency) or 1 <= self.concurrency <= MAX_CONCURRENCY):
            raise binding.error(
                f"concurrency must be 1 to {MAX_CONCURRENCY}, got {self.concurrency}"
            )

    def _ttl_attribute(self, binding: Binding, target: Target) -> str:
        name = binding.source.facts.ttl_attribute or self.time_to_live_attribute
        if name is None:
            where = "Replication" if binding.source.facts.imported else "the source table"
            raise binding.error(f"keep_expired needs time_to_live_attribute; set it on {where}")
        if name == target.facts.ttl_attribute:
            raise binding.error(
                f"keep_expired would keep nothing, since target {self.target.node.path} expires "
                f"items by {name!r} too; remove its time_to_live_attribute"
            )
        return name

    def _keep(
        self, binding: Binding, selection: Selection, archive_by: str | None
    ) -> list[str] | None:
        if archive_by is None or not selection.hides(archive_by):
            return selection.keep
        if selection.keep is None:
            raise binding.error(
                f"omit names {archive_by!r}, by which keep_expired knows an archived item"
            )
        return [*selection.keep, archive_by]
