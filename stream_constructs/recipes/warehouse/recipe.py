"""The recipe: its options, their checks, and the wiring of its three stages."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple

from aws_cdk import Duration, Names, Stack, Token
from aws_cdk import aws_rds as rds
from aws_cdk import aws_secretsmanager as secretsmanager

from stream_constructs.cdk.binding import Binding
from stream_constructs.cdk.checks.identity import Identity
from stream_constructs.cdk.checks.sharing import Writer, refuse_clashes
from stream_constructs.cdk.handler import HandlerConfig
from stream_constructs.protocol.manifest import Replay
from stream_constructs.protocol.mirror import FunctionMirror
from stream_constructs.protocol.selection import Selection
from stream_constructs.recipes.function import create_recipe_function
from stream_constructs.recipes.selecting import SelectingHandler
from stream_constructs.recipes.warehouse import usage
from stream_constructs.recipes.warehouse.alarms import add_alarms, backlog_metrics
from stream_constructs.recipes.warehouse.columns import (
    MAX_NAME_BYTES,
    Column,
    check_name,
    column_settings,
)
from stream_constructs.recipes.warehouse.delivery import TRANSFORM_SECONDS, FirehoseDelivery
from stream_constructs.recipes.warehouse.loader import Loader
from stream_constructs.recipes.warehouse.settings import (
    STORAGE_SUFFIX,
    ColumnSetting,
    ExtractSettings,
    LoadSettings,
    TransformSettings,
)

_MAX_BUFFER_SECONDS = 900
_LOADING_SECONDS = 30


class _Layout(NamedTuple):
    columns: set[tuple[str, ...]]
    selection: Selection


@dataclass(frozen=True)
class Warehouse(SelectingHandler):
    """Keeps a row for each item in Aurora PostgreSQL, loaded in bulk through Firehose and S3.

    Attributes:
        cluster: An Aurora PostgreSQL cluster with the Data API enabled.
        table: The name to query. It is a view of `<table>_rows` that leaves out deleted items.
        secret: The login. Default: the cluster's own.
        buffer_interval: How long Firehose gathers rows before it writes a file.
    """

    cluster: rds.IDatabaseCluster
    _: KW_ONLY
    database: str
    table: str
    columns: Sequence[Column]
    schema: str = "public"
    secret: secretsmanager.ISecret | None = None
    buffer_interval: Duration = field(default_factory=lambda: Duration.minutes(1))

    def bind(self, binding: Binding) -> HandlerConfig:
        binding.require_images("Warehouse")
        binding.require_order("Warehouse")
        self._check_cluster(binding)
        check_name(binding, "database", self.database)
        check_name(binding, "schema", self.schema)
        check_name(binding, "table", self.table, max_bytes=MAX_NAME_BYTES - len(STORAGE_SUFFIX))
        columns = column_settings(binding, self.columns)
        attributes = sorted({attribute for _, _, attribute in columns})
        selection = self._selection(binding, reads={"columns": attributes})
        self._claim_table(binding, columns, selection)
        buffer_seconds = self._buffer_seconds(binding)
        secret = self._secret(binding)
        metric_id = Names.unique_resource_name(binding.scope)

        loader = Loader(
            binding.scope,
            "Loader",
            settings=LoadSettings(
                columns=columns,
                metric_id=metric_id,
                cluster_arn=self.cluster.cluster_arn,
                secret_arn=secret.secret_arn,
                database=self.database,
                schema=self.schema,
                table=self.table,
            ),
            secret=secret,
            removal_policy=binding.removal_policy,
        )
        delivery = FirehoseDelivery(
            binding.scope,
            "Delivery",
            bucket=loader.bucket,
            settings=TransformSettings(columns=columns, metric_id=metric_id),
            buffer_seconds=buffer_seconds,
            removal_policy=binding.removal_policy,
        )
        # A file written before the rule exists would never be announced, and one written after the
        # bucket is emptied would keep it from being deleted.
        delivery.stream.node.add_dependency(loader)
        add_alarms(binding.alarms, delivery, loader, metric_id)

        create_recipe_function(
            binding,
            "warehouse",
            ExtractSettings(
                delivery_stream=delivery.stream.ref, attributes=attributes, selection=selection
            ),
        )
        binding.permissions.allow(["firehose:PutRecordBatch"], [delivery.stream.attr_arn])
        binding.uses(usage.footprint(len(columns), buffer_seconds))
        known = not Token.is_unresolved(buffer_seconds)
        most_buffered = buffer_seconds if known else _MAX_BUFFER_SECONDS
        return HandlerConfig(
            # The window fills Firehose's records, and is little beside its own buffering.
            mapping_defaults={"batch_size": 1000, "max_batching_window": Duration.seconds(5)},
            replay=Replay.CURRENT_STATE,
            filter_hint=self._where_hint,
            mirror=FunctionMirror(
                selection=selection,
                function=loader.function.function_arn,
                lag_seconds=most_buffered + TRANSFORM_SECONDS + _LOADING_SECONDS,
                lag_metrics=backlog_metrics(delivery, loader),
            ),
            resources={
                "delivery_stream": delivery.stream,
                "bucket": loader.bucket,
                "loader": loader.function,
                "loader_dead_letter_queue": loader.dead_letter_queue,
            },
        )

    def _check_cluster(self, binding: Binding) -> None:
        cluster = self.cluster
        if cluster.engine and cluster.engine.engine_type != "aurora-postgresql":
            raise binding.error(
                f"cluster {cluster.node.path} runs {cluster.engine.engine_type}; "
                "Warehouse needs aurora-postgresql"
            )
        resource = cluster.node.default_child
        if isinstance(resource, rds.CfnDBCluster) and not Stack.of(cluster).resolve(
            resource.enable_http_endpoint
        ):
            raise binding.error(
                f"cluster {cluster.node.path} has no Data API; set enable_data_api=True on it"
            )

    def _claim_table(
        self, binding: Binding, columns: Sequence[ColumnSetting], selection: Selection
    ) -> None:
        cluster, resource = self.cluster, self.cluster.node.default_child
        given = resource.db_cluster_identifier if isinstance(resource, rds.CfnDBCluster) else None
        # RDS ignores the case of an identifier.
        names = (
            name if not name or Token.is_unresolved(name) else name.lower()
            for name in (cluster.cluster_identifier, given)
        )
        refuse_clashes(
            binding,
            "warehouse table",
            Identity.of(cluster, cluster.cluster_arn, *names),
            *(self.database, self.schema, self.table),
            layout=_Layout({tuple(column) for column in columns}, selection),
            clash=self._clash,
        )

    def _clash(self, ours: Writer[_Layout], theirs: Writer[_Layout]) -> str | None:
        shared = f"table {self.table!r} is already loaded by {theirs.path}"
        if ours.layout.columns != theirs.layout.columns:
            return (
                f"{shared} with other columns, and each would leave the other's NULL; choose "
                "another table, or give both the same columns"
            )
        if ours.layout.selection != theirs.layout.selection and ours.may_share_id(theirs):
            return (
                f"{shared} with another where, keep or omit, and each would undo the other's rows; "
                "choose another table, or give both filters on keys that no item passes both of"
            )
        # Two readers of one table write the same rows, of which the newer wins.
        if not ours.has_table_of(theirs) and ours.may_share_id(theirs):
            return (
                f"{shared}, and items with the same keys would replace each other; choose another "
                "table, or give both filters on keys that no item passes both of"
            )
        return None

    def _secret(self, binding: Binding) -> secretsmanager.ISecret:
        # The interface has no secret, though the clusters that the CDK creates do.
        secret: secretsmanager.ISecret | None = self.secret or getattr(self.cluster, "secret", None)
        if secret is None:
            raise binding.error(
                f"cluster {self.cluster.node.path} has no secret that this app knows; "
                "pass the login as secret"
            )
        return secret

    def _buffer_seconds(self, binding: Binding) -> float:
        seconds = self.buffer_interval.to_seconds(integral=False)
        if not Token.is_unresolved(seconds) and (seconds > _MAX_BUFFER_SECONDS or seconds % 1):
            raise binding.error(
                f"buffer_interval must be 0 to {_MAX_BUFFER_SECONDS} whole seconds, "
                f"got {self.buffer_interval.to_human_string()}"
            )
        return seconds
