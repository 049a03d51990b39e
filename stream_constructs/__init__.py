"""AWS CDK constructs for DynamoDB Streams.

Names resolve on first use: importing `aws_cdk` starts Node, which a function, the testing kit and
the command must not do.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from stream_constructs import recipes as recipes
    from stream_constructs.cdk.access.following import grant_follow as grant_follow
    from stream_constructs.cdk.access.permissions import Permissions as Permissions
    from stream_constructs.cdk.binding import Binding as Binding
    from stream_constructs.cdk.consumer import ConsumerOptions as ConsumerOptions
    from stream_constructs.cdk.consumer import StreamConsumer as StreamConsumer
    from stream_constructs.cdk.dax import DaxCache as DaxCache
    from stream_constructs.cdk.errors import ConfigurationError as ConfigurationError
    from stream_constructs.cdk.function.code import PythonCode as PythonCode
    from stream_constructs.cdk.handler import Handler as Handler
    from stream_constructs.cdk.handler import HandlerConfig as HandlerConfig
    from stream_constructs.cdk.jobs import Jobs as Jobs
    from stream_constructs.cdk.mapping import MappingOptions as MappingOptions
    from stream_constructs.cdk.monitoring.alarms import Alarms as Alarms
    from stream_constructs.cdk.monitoring.options import AlarmOptions as AlarmOptions
    from stream_constructs.cdk.registry import Claim as Claim
    from stream_constructs.cdk.relay import StreamRelay as StreamRelay
    from stream_constructs.cdk.source.lookup import lookup_table as lookup_table
    from stream_constructs.cdk.source.stream import Source as Source
    from stream_constructs.cdk.source.table_facts import TableFacts as TableFacts
    from stream_constructs.cdk.table import StreamTable as StreamTable
    from stream_constructs.filters import Filter as Filter
    from stream_constructs.protocol.manifest import Replay as Replay
    from stream_constructs.protocol.mirror import FunctionMirror as FunctionMirror
    from stream_constructs.protocol.mirror import LagMetric as LagMetric
    from stream_constructs.protocol.mirror import TableMirror as TableMirror
    from stream_constructs.protocol.mirror_reader import AuditProgress as AuditProgress
    from stream_constructs.protocol.mirror_reader import MirrorAudit as MirrorAudit
    from stream_constructs.protocol.mirror_reader import MirrorLayout as MirrorLayout
    from stream_constructs.protocol.mirror_reader import MirrorPage as MirrorPage
    from stream_constructs.protocol.mirror_reader import MirrorReader as MirrorReader
    from stream_constructs.protocol.mirror_reader import MirrorScan as MirrorScan
    from stream_constructs.protocol.schema import StreamSchema as StreamSchema
    from stream_constructs.protocol.schema import ViewType as ViewType
    from stream_constructs.protocol.selection import Selection as Selection
    from stream_constructs.protocol.settings import Settings as Settings
    from stream_constructs.protocol.usage import Footprint as Footprint
    from stream_constructs.protocol.usage import Usage as Usage

_HOMES = {
    "AlarmOptions": "cdk.monitoring.options",
    "Alarms": "cdk.monitoring.alarms",
    "AuditProgress": "protocol.mirror_reader",
    "Binding": "cdk.binding",
    "Claim": "cdk.registry",
    "ConfigurationError": "cdk.errors",
    "ConsumerOptions": "cdk.consumer",
    "DaxCache": "cdk.dax",
    "Filter": "filters",
    "Footprint": "protocol.usage",
    "FunctionMirror": "protocol.mirror",
    "Handler": "cdk.handler",
    "HandlerConfig": "cdk.handler",
    "Jobs": "cdk.jobs",
    "LagMetric": "protocol.mirror",
    "MappingOptions": "cdk.mapping",
    "MirrorAudit": "protocol.mirror_reader",
    "MirrorLayout": "protocol.mirror_reader",
    "MirrorPage": "protocol.mirror_reader",
    "MirrorReader": "protocol.mirror_reader",
    "MirrorScan": "protocol.mirror_reader",
    "Permissions": "cdk.access.permissions",
    "PythonCode": "cdk.function.code",
    "Replay": "protocol.manifest",
    "Selection": "protocol.selection",
    "Settings": "protocol.settings",
    "Source": "cdk.source.stream",
    "StreamConsumer": "cdk.consumer",
    "StreamRelay": "cdk.relay",
    "StreamSchema": "protocol.schema",
    "StreamTable": "cdk.table",
    "TableFacts": "cdk.source.table_facts",
    "TableMirror": "protocol.mirror",
    "Usage": "protocol.usage",
    "ViewType": "protocol.schema",
    "grant_follow": "cdk.access.following",
    "lookup_table": "cdk.source.lookup",
    "recipes": "recipes",
}

__all__ = [*_HOMES]


def _on_first_use(package: str, homes: dict[str, str]) -> Callable[[str], object]:
    """Return a package's `__getattr__`, which imports each name from the module that holds it."""

    def find(name: str) -> object:
        from importlib import import_module

        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        home = import_module(f"{package}.{homes[name]}")
        return home if name == homes[name] else getattr(home, name)

    return find


if not TYPE_CHECKING:
    __getattr__ = _on_first_use(__name__, _HOMES)
