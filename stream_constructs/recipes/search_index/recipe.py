"""Mirroring a table into an OpenSearch index."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from aws_cdk import CfnOutput, Names, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_opensearchserverless as serverless
from aws_cdk import aws_opensearchservice as opensearch

from stream_constructs.cdk.binding import Binding
from stream_constructs.cdk.checks.identity import Identity
from stream_constructs.cdk.checks.sharing import Writer, refuse_clashes
from stream_constructs.cdk.handler import HandlerConfig
from stream_constructs.cdk.mapping import MappingOptions
from stream_constructs.cdk.source.table_facts import differ
from stream_constructs.filters.tokens import is_unresolved
from stream_constructs.protocol.manifest import Replay
from stream_constructs.protocol.mirror import FunctionMirror
from stream_constructs.protocol.selection import Selection
from stream_constructs.recipes.function import create_recipe_function
from stream_constructs.recipes.search_index import usage
from stream_constructs.recipes.search_index.settings import SearchIndexSettings
from stream_constructs.recipes.selecting import SelectingHandler

_ILLEGAL_IN_INDEX = re.compile(r'[\\/*?"<>|\s,#:]|\A[_+-]|\A\.{0,2}\Z')
_MAX_INDEX_BYTES = 255
_COLLECTION_LAG_SECONDS = 60  # a collection reads from other machines than it writes to
# A document with a new field updates the index's mappings.
_COLLECTION_PERMISSIONS = [
    "aoss:CreateIndex",
    "aoss:DescribeIndex",
    "aoss:ReadDocument",
    "aoss:UpdateIndex",
    "aoss:WriteDocument",
]


@dataclass(frozen=True, kw_only=True)
class ImportedCollection:
    """A serverless collection of type SEARCH that is defined elsewhere."""

    name: str
    arn: str
    endpoint: str


@dataclass(frozen=True)
class SearchIndex(SelectingHandler):
    """Keeps one document for each item in an index of a domain or a serverless collection.

    Attributes:
        index: An index or an alias. A missing index is created.
        attributes: Another name for `keep`.
        mappings: OpenSearch's `mappings` object, used only when the index is created.
        settings: Its `settings` object, such as `analysis`, used only then too.
    """

    target: opensearch.IDomain | serverless.CfnCollection | ImportedCollection
    _: KW_ONLY
    index: str
    attributes: str | Sequence[str] | None = None
    mappings: Mapping[str, Any] | None = None
    settings: Mapping[str, Any] | None = None

    def bind(self, binding: Binding) -> HandlerConfig:
        binding.require_images("SearchIndex")
        binding.require_order("SearchIndex")
        self._check_index(binding)
        _check_part(binding, "mappings", self.mappings)
        _check_part(binding, "settings", self.settings)
        target = self.target
        if isinstance(target, serverless.CfnCollection):
            self._bind_collection(binding, _describe_collection(binding, target))
        elif isinstance(target, ImportedCollection):
            self._bind_collection(binding, target)
        elif hasattr(target, "domain_endpoint"):
            self._bind_domain(binding, target)
        else:
            raise binding.error(
                "SearchIndex's target must be an IDomain, a CfnCollection or an "
                f"ImportedCollection, got a {type(target).__name__}"
            )
        lag_seconds = 0 if hasattr(target, "domain_endpoint") else _COLLECTION_LAG_SECONDS
        binding.uses(usage.FOOTPRINT)
        return HandlerConfig(
            mapping_defaults=MappingOptions(batch_size=1000),
            replay=Replay.CURRENT_STATE,
            filter_hint=self._where_hint,
            mirror=FunctionMirror(selection=self._indexed(binding), lag_seconds=lag_seconds),
        )

    def _bind_domain(self, binding: Binding, domain: opensearch.IDomain) -> None:
        self._create_function(binding, domain.domain_arn, f"https://{domain.domain_endpoint}")
        index_arn = f"{domain.domain_arn}/{self.index}"
        binding.permissions.allow(["es:ESHttpHead", "es:ESHttpPut"], [index_arn])
        binding.permissions.allow(["es:ESHttpPost"], [f"{index_arn}/_bulk"])
        reads = [index_arn, f"{index_arn}/_mget", f"{index_arn}/_search"]
        binding.permissions.allow(["es:ESHttpGet"], reads)  # for `verify`
        resource = domain.node.default_child
        name = (
            resource.domain_name
            if isinstance(resource, opensearch.CfnDomain)
            else domain.domain_arn.rpartition(":domain/")[2]
        )
        server = Identity.of(domain, domain.domain_arn, domain.domain_endpoint, name)
        self._claim_index(binding, "index of a domain", server)
        if isinstance(domain, opensearch.Domain) and isinstance(resource, opensearch.CfnDomain):
            _check_standby(binding, domain, resource)
            if resource.vpc_options is not None:
                _connect(binding, domain)
            if _needs_role_mapping(binding, resource):
                _ask_for_access(
                    binding,
                    f"domain {domain.node.path} has fine-grained access control; map the "
                    f"function's role to an OpenSearch role that may read and write {self.index}",
                )

    def _bind_collection(self, binding: Binding, collection: ImportedCollection) -> None:
        for name, value, start in (
            ("arn", collection.arn, "arn:"),
            ("endpoint", collection.endpoint, "https://"),
        ):
            if not (value.startswith(start) or is_unresolved(value)):
                raise binding.error(f"the collection's {name} must start {start}, got {value!r}")
        self._create_function(binding, collection.arn, collection.endpoint)
        binding.permissions.allow(["aoss:APIAccessAll"], [collection.arn])
        owner = self.target if isinstance(self.target, serverless.CfnCollection) else binding.scope
        server = Identity.of(owner, collection.arn, collection.name)
        self._claim_index(binding, "index of a collection", server)
        stack = Stack.of(binding.scope)
        if differ(server.account, stack.account) or differ(server.region, stack.region):
            _ask_for_access(
                binding,
                f"collection {collection.name} is in another account or Region; add a data access "
                f"policy there that gives the function's role {', '.join(_COLLECTION_PERMISSIONS)}",
            )
            return
        rule = {
            "ResourceType": "index",
            "Resource": [f"index/{collection.name}/{self.index}"],
            "Permission": _COLLECTION_PERMISSIONS,
        }
        access = serverless.CfnAccessPolicy(
            binding.scope,
            "DataAccess",
            # The name is required: up to 32 lower-case characters, unique in the Region.
            name=f"stream-{Names.unique_resource_name(binding.scope, max_length=25).lower()}",
            type="data",
            policy=stack.to_json_string([{"Rules": [rule], "Principal": [binding.role.role_arn]}]),
        )
        binding.permissions.policy.node.add_dependency(access)  # which the mapping waits for

    def _create_function(self, binding: Binding, arn: str, endpoint: str) -> None:
        settings = SearchIndexSettings(
            arn=arn,
            endpoint=endpoint,
            index=self.index,
            selection=self._indexed(binding),
            mappings=dict(self.mappings or {}),
            index_settings=dict(self.settings or {}),
        )
        create_recipe_function(binding, "search_index", settings)

    def _indexed(self, binding: Binding) -> Selection:
        if self.attributes is None:
            return self._selection(binding)
        if self.keep is not None or self.omit:
            raise binding.error("attributes is another name for keep; use one of it, keep and omit")
        names = sorted(binding.attribute_names("attributes", self.attributes))
        return binding.selection(where=self.where, keep=names)

    def _claim_index(self, binding: Binding, kind: str, server: Identity) -> None:
        layout = {"mappings": dict(self.mappings or {}), "settings": dict(self.settings or {})}
        refuse_clashes(binding, kind, server, self.index, layout=layout, clash=self._clash)

    def _clash(self, ours: Writer[dict[str, Any]], theirs: Writer[dict[str, Any]]) -> str | None:
        shared = f"{theirs.path} also writes to index {self.index}"
        if ours.may_share_id(theirs):
            return (
                f"{shared}, and the two could replace and delete each other's documents; give "
                "each its own index, or filters on keys that no item passes both of"
            )
        for part, value in ours.layout.items():
            if value != theirs.layout[part]:
                return f"{shared}, and whichever runs first creates it; give both the same {part}"
        return None

    def _check_index(self, binding: Binding) -> None:
        index = self.index
        if not isinstance(index, str) or not (is_unresolved(index) or _is_legal(index)):
            raise binding.error(
                f"index must be 1 to {_MAX_INDEX_BYTES} bytes in lower case, with no space or any "
                f'of \\/*?"<>|,#: and no leading _, - or +, got {index!r}'
            )


def _check_part(binding: Binding, name: str, part: Mapping[str, Any] | None) -> None:
    """Check one part of an index's definition."""
    if part is not None:
        try:
            json.dumps({**part}, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise binding.error(f"{name} must be a dict of JSON values: {error}") from None
        if part.keys() & {"mappings", "settings"}:
            raise binding.error(
                f'{name} holds a whole index definition; pass only its "{name}" object'
            )


def _is_legal(index: str) -> bool:
    return (
        len(index.encode()) <= _MAX_INDEX_BYTES
        and index == index.lower()
        and not _ILLEGAL_IN_INDEX.search(index)
    )


def _check_standby(
    binding: Binding, domain: opensearch.Domain, resource: opensearch.CfnDomain
) -> None:
    cluster = Stack.of(domain).resolve(resource.cluster_config) or {}
    if cluster.get("multiAzWithStandbyEnabled") is True and not cluster.get("zoneAwarenessEnabled"):
        binding.warn(
            "standbyInOneZone",
            f"domain {domain.node.path} has standby, which the CDK's recommended flags turn on, "
            "and AWS refuses that in one zone; give it three zones, or set "
            "capacity=CapacityConfig(multi_az_with_standby_enabled=False)",
        )


def _describe_collection(binding: Binding, source: serverless.CfnCollection) -> ImportedCollection:
    if source.type != "SEARCH" and not is_unresolved(source.type or ""):
        raise binding.error(
            f"collection {source.node.path} has type={source.type!r}; set type='SEARCH', the only "
            "one that can replace a document by its id"
        )
    return ImportedCollection(
        name=source.name, arn=source.attr_arn, endpoint=source.attr_collection_endpoint
    )


def _connect(binding: Binding, domain: opensearch.Domain) -> None:
    if not binding.function.is_bound_to_vpc:
        raise binding.error(
            f"domain {domain.node.path} is in a VPC, where the function cannot reach it; "
            "pass function_options=FunctionOptions(vpc=...)"
        )
    binding.function.connections.allow_to(domain, ec2.Port.HTTPS, "SearchIndex")


def _needs_role_mapping(binding: Binding, domain: opensearch.CfnDomain) -> bool:
    stack = Stack.of(domain)
    security = stack.resolve(domain.advanced_security_options) or {}
    master = security.get("masterUserOptions", {}).get("masterUserArn")
    return security.get("enabled") is True and master != stack.resolve(binding.role.role_arn)


def _ask_for_access(binding: Binding, step: str) -> None:
    """Name a grant that CloudFormation cannot make from this stack, and the role that needs it."""
    CfnOutput(binding.scope, "SearchRole", value=binding.role.role_arn)
    binding.warn("searchAccess", f"{step}. The output SearchRole is the role's ARN")
