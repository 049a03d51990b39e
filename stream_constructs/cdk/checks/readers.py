"""Refusing a third reader of a DynamoDB stream, and a function that reads a stream twice."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import jsii
from aws_cdk import ConstructSelector
from aws_cdk import aws_lambda as lambda_
from constructs import Construct, IConstruct, IValidation

from stream_constructs.cdk.errors import ConfigurationError, warn
from stream_constructs.cdk.known import path_of, resource_of
from stream_constructs.cdk.registry import Claim, Registry
from stream_constructs.cdk.source.stream import Source
from stream_constructs.cdk.source.table_facts import is_global

_STREAM = "stream"
_MAX_READERS = 2


class _Reader(NamedTuple):
    owner: IConstruct
    source: Source
    mapping: lambda_.EventSourceMapping | lambda_.CfnEventSourceMapping

    @property
    def resource(self) -> lambda_.CfnEventSourceMapping:
        resource = resource_of(self.mapping)
        assert isinstance(resource, lambda_.CfnEventSourceMapping)
        return resource


def add_reader(consumer: Construct, source: Source, mapping: lambda_.EventSourceMapping) -> None:
    registry = Registry.of(consumer)
    if not registry.claims(_STREAM):
        consumer.node.root.node.add_validation(_OtherMappings(consumer.node.root, registry))
    reader = _Reader(consumer, source, mapping)
    claim = Claim(names=(source.arn,), consumer=consumer, table=source.table, details=reader)
    _check(reader, [cast(_Reader, each.details) for each in registry.claim(_STREAM, claim)])


@jsii.implements(IValidation)
class _OtherMappings:
    """Counts, once the app is whole, the mappings that were made without this library."""

    def __init__(self, app: IConstruct, registry: Registry) -> None:
        self._app = app
        self._registry = registry

    def validate(self) -> list[str]:
        readers: dict[str | None, list[_Reader]] = {}
        for claim in self._registry.claims(_STREAM):
            readers.setdefault(claim.names[0], []).append(cast(_Reader, claim.details))
        ours = {id(each.mapping) for same in readers.values() for each in same}
        mappings = ConstructSelector.resources_of_type("AWS::Lambda::EventSourceMapping")
        others = (
            node
            for node in mappings.select(self._app)
            if isinstance(node, lambda_.CfnEventSourceMapping) and id(node.node.scope) not in ours
        )
        try:
            for node in others:
                if earlier := readers.get(node.event_source_arn):
                    _check(reader := _Reader(node, earlier[0].source, node), earlier)
                    earlier.append(reader)
        except ConfigurationError as error:
            return [str(error)]
        return []


def _check(reader: _Reader, earlier: Sequence[_Reader]) -> None:
    if not earlier:
        return
    owner, source, mapping = reader.owner, reader.source, reader.resource
    table, function = path_of(source.table), mapping.function_name
    for other in earlier:
        if other.resource.function_name == function:
            raise ConfigurationError(
                owner,
                f"its function already reads the stream of {table} through "
                f"{other.owner.node.path}, and Lambda allows one mapping for each pair; merge "
                "their filters, or use another function",
            )
    if source.schema.enveloped or mapping.enabled is False:
        return
    active = [path_of(each.owner) for each in earlier if each.resource.enabled is not False]
    if len(active) >= _MAX_READERS:
        raise ConfigurationError(
            owner,
            f"{table} already has two readers ({', '.join(active)}), and DynamoDB throttles a "
            "third; a relay (add_relay, or StreamRelay) is one reader that serves twenty "
            "consumers, and docs/relay.md shows how to move a deployed one onto it",
        )
    if active and is_global(source.table):
        warn(
            owner,
            "secondReaderOnGlobalTable",
            f"{table} is a global table, for which AWS advises one reader, and {active[0]} "
            "reads it already; put both behind a relay (add_relay, or StreamRelay)",
        )
