"""A deployed consumer, found by its construct path."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING

from stream_constructs.filters import matcher
from stream_constructs.operations.deployed.aws import Aws
from stream_constructs.operations.deployed.stacks import all_stacks, manifests_of
from stream_constructs.operations.deployed.table_reader import TableReader
from stream_constructs.operations.errors import OperationError
from stream_constructs.protocol.manifest import Manifest, UnreadableManifest
from stream_constructs.runtime.change import Record
from stream_constructs.sdk import services

if TYPE_CHECKING:
    from types_boto3_lambda.type_defs import (
        EventSourceMappingConfigurationResponseTypeDef as EventSourceMapping,
    )
    from types_boto3_lambda.type_defs import FunctionConfigurationResponseTypeDef


class Consumer:
    """Fetches each fact about the consumer once, when it is first needed.

    Args:
        deployed: What `list_manifests` gave, if that is at hand.
    """

    def __init__(
        self, aws: Aws, manifest: Manifest, deployed: Sequence[Manifest | UnreadableManifest] = ()
    ) -> None:
        self._deployed = deployed
        self.aws = aws
        self.manifest = manifest
        self.name = manifest.name

    def fetch_mapping(self) -> EventSourceMapping:
        """Return the event source mapping as it is now."""
        return self.aws.client(services.LAMBDA).get_event_source_mapping(UUID=self.manifest.mapping)

    @cached_property
    def mapping(self) -> EventSourceMapping:
        return self.fetch_mapping()

    @cached_property
    def function(self) -> FunctionConfigurationResponseTypeDef:
        return self.aws.client(services.LAMBDA).get_function_configuration(
            FunctionName=self.function_arn
        )

    @cached_property
    def table(self) -> TableReader:
        return TableReader(self.aws.client(services.DYNAMODB), self.manifest.table)

    @cached_property
    def patterns(self) -> list[str]:
        if problem := self.mapping.get("FilterCriteriaError"):
            raise OperationError(f"the filters of {self.name} cannot be read: {problem['Message']}")
        return [
            each["Pattern"] for each in self.mapping.get("FilterCriteria", {}).get("Filters", [])
        ]

    @cached_property
    def matches(self) -> Callable[[Record], bool]:
        """Tells whether a record passes the mapping's filters."""
        return matcher(self.patterns)

    @property
    def function_arn(self) -> str:
        return self.mapping["FunctionArn"]

    @property
    def source_arn(self) -> str:
        """What the mapping reads. Behind a relay, it is the consumer's registration."""
        return self.mapping["EventSourceArn"]

    @property
    def stream_arn(self) -> str:
        return stream_of(self.source_arn)

    @property
    def table_stream_arn(self) -> str:
        """The stream that its changes name as their source. A relay leaves that as it was."""
        if not self.is_relayed:
            return self.stream_arn
        return self.table.description.get("LatestStreamArn", self.stream_arn)

    @property
    def is_relayed(self) -> bool:
        return self.manifest.relay is not None

    @property
    def is_enveloped(self) -> bool:
        """Whether its changes come inside Kinesis records."""
        return self.stream_arn.split(":")[2] == "kinesis"

    @property
    def is_unordered(self) -> bool:
        """Whether it reads the Kinesis stream that DynamoDB itself feeds."""
        return self.is_enveloped and not self.is_relayed

    @property
    def is_windowed(self) -> bool:
        return bool(self.mapping.get("TumblingWindowInSeconds"))

    @cached_property
    def relay(self) -> Consumer | None:
        """The reader of its relay, if it has one whose stack the caller may describe."""
        if not self.is_relayed:
            return None
        readers = (c for c in self._neighbours if c.manifest.is_relay)
        return next((each for each in readers if each.name == self.manifest.relay), None)

    @cached_property
    def relayed(self) -> list[Consumer]:
        """The consumers of this relay whose stacks the caller may describe."""
        return [each for each in self._neighbours if each.manifest.relay == self.name]

    def refuse_if_relay(self, command: str) -> None:
        if self.manifest.is_relay:
            raise OperationError(
                f"{self.name} is a relay, whose stream must carry only live changes, in order; "
                f"give {command} the name of one of its consumers"
            )

    @property
    def _neighbours(self) -> list[Consumer]:
        deployed = self._deployed or list_manifests(self.aws)
        return [Consumer(self.aws, m, deployed) for m in deployed if isinstance(m, Manifest)]


@cache  # it is asked for each record
def stream_of(source_arn: str) -> str:
    """Return the ARN of a registration's Kinesis stream, or any other ARN as it is."""
    return re.sub(r"(:stream/[^/]+)/consumer/.*", r"\1", source_arn)


def list_manifests(aws: Aws) -> list[Manifest | UnreadableManifest]:
    """Describe every consumer in the account and Region whose stack the caller may describe."""
    manifests = (manifest for stack in all_stacks(aws) for manifest in manifests_of(stack))
    return sorted(manifests, key=lambda manifest: manifest.name)


def find_manifest(aws: Aws, name: str) -> Manifest | UnreadableManifest:
    """Describe the consumer at a construct path, or the one for which a table's path stands."""
    path = name.strip("/")
    manifests = list_manifests(aws)
    found = [manifest for manifest in manifests if path in (manifest.path, manifest.alias)]
    if len(found) == 1:
        return found[0]
    if found:
        raise OperationError(
            f"{len(found)} stacks in {aws.region} have a consumer at {path}; "
            "give the stacks different construct IDs"
        )
    inside = [each.path for each in manifests if each.path.rpartition("/")[0] == path]
    if len(inside) > 1:
        raise OperationError(f"{path} has several consumers; name one of: {', '.join(inside)}")
    known = ", ".join(manifest.name for manifest in manifests)
    raise OperationError(
        f"there is no consumer {name!r} in {aws.region}; "
        + (f"there are: {known}" if known else "none is deployed there, so check --region")
    )


def find_consumer(aws: Aws, name: str) -> Consumer:
    manifest = find_manifest(aws, name)
    if isinstance(manifest, UnreadableManifest):
        raise OperationError(f"{manifest.name}: {manifest.problem}")
    return Consumer(aws, manifest)
