"""What the CDK app says about a table."""

import json
from dataclasses import dataclass
from typing import Any

from aws_cdk import (
    Arn,
    ArnFormat,
    IResource,
    Resource,
    Stack,
    TreeInspector,
)
from aws_cdk import aws_dynamodb as dynamodb

from stream_constructs.cdk.known import (
    Location,
    asked_once,
    location_of,
    resource_of,
    stack_of,
    table_name,
)
from stream_constructs.filters.tokens import is_unresolved
from stream_constructs.protocol.schema import ViewType
from stream_constructs.protocol.typed import dump, load

_LOOKED_UP = "stream-constructs:table"
_INSPECTOR = TreeInspector()  # each inspection replaces what the last one found


@dataclass(frozen=True, kw_only=True)
class TableFacts:
    """A table's definition. A fact is `None` if it is unknown, as of most imported tables.

    Attributes:
        keys: The type (`S`, `N` or `B`) of each key attribute by name, the partition key first.
        name: The `table_name` that the user gave it, if any.
    """

    imported: bool = True
    keys: dict[str, str] | None = None
    has_stream: bool | None = None
    view_type: ViewType | None = None
    name: str | None = None
    ttl_attribute: str | None = None


def remember_facts(table: dynamodb.ITable, facts: TableFacts) -> None:
    """Attach to an imported table what a lookup found."""
    table.node.add_metadata(_LOOKED_UP, json.dumps(dump(facts)))


def facts_of(table: dynamodb.ITable) -> TableFacts:
    props = _properties(
        table,
        *("attributeDefinitions", "keySchema", "streamSpecification"),
        *("tableName", "timeToLiveSpecification"),
    )
    if props is None:
        looked_up = (entry.data for entry in table.node.metadata if entry.type == _LOOKED_UP)
        return load(TableFacts, json.loads(next(looked_up, "{}")))
    names = [key["attributeName"] for key in props["keySchema"]]
    keys = None
    if all(map(_literal, names)):
        types = {str(a["attributeName"]): a["attributeType"] for a in props["attributeDefinitions"]}
        keys = {name: types[name] for name in names}
    view_type = props.get("streamSpecification", {}).get("streamViewType")
    return TableFacts(
        imported=False,
        keys=keys,
        has_stream=view_type is not None,
        view_type=ViewType(view_type) if _literal(view_type) else None,
        name=_literal(props.get("tableName")),
        ttl_attribute=_literal(props.get("timeToLiveSpecification", {}).get("attributeName")),
    )


def is_global(table: dynamodb.ITable) -> bool:
    """Tell whether the table is known to have replicas."""
    if isinstance(table, dynamodb.Table):  # its replicas are custom resources
        return any(child.node.id.startswith("Replica") for child in table.node.children)
    return len((_properties(table, "replicas") or {}).get("replicas", ())) > 1


def sends_to_kinesis(table: dynamodb.ITable) -> bool | None:
    """Tell whether the table has a Kinesis destination; `None` if it is imported."""
    if (props := _properties(table, "kinesisStreamSpecification", "replicas")) is None:
        return None
    return any("kinesisStreamSpecification" in each for each in [props, *props.get("replicas", [])])


def _properties(table: dynamodb.ITable, *names: str) -> dict[str, Any] | None:
    """Resolve some properties of the table's resource; others may not be ready yet."""
    resource = resource_of(table)
    if not isinstance(resource, dynamodb.CfnTable | dynamodb.CfnGlobalTable):
        return None
    # The resource's own getters throw on a property that is lazy or unset.
    resource.inspect(_INSPECTOR)
    props = _INSPECTOR.attributes["aws:cdk:cloudformation:props"]
    return dict(stack_of(table).resolve({name: props[name] for name in names if name in props}))


def _literal(value: object) -> str | None:
    return value if isinstance(value, str) and not is_unresolved(value) else None


@asked_once
def environment_of(table: dynamodb.ITable) -> Location:
    """Return where the table is. An imported `Table` says its stack's, whatever its ARN."""
    if isinstance(table, dynamodb.Table | dynamodb.TableV2):
        return location_of(stack_of(table))
    if Resource.is_owned_resource(table):
        env = table.env
        return Location(env.account, env.region)
    arn = Arn.split(table.table_arn, ArnFormat.SLASH_RESOURCE_NAME)
    return Location(account=arn.account or "", region=arn.region or "")


def address_of(table: dynamodb.ITable, stack: Stack) -> str:
    """Return the `TableName` that reaches the table with the credentials of the stack's account."""
    # A bare name always means the caller's own account.
    is_own = environment_of(table).account == location_of(stack).account
    return table_name(table) if is_own else table.table_arn


def in_other_environment(resource: IResource, stack: Stack) -> bool:
    """Tell whether the CDK would have to give a resource a name, for the stack to refer to it."""
    elsewhere = location_of(stack_of(resource)) != location_of(stack)
    return elsewhere and Resource.is_owned_resource(resource)


def differ(left: str, right: str) -> bool:
    """Tell whether two names, such as Regions or accounts, are known to be different."""
    return left != right and not (is_unresolved(left) or is_unresolved(right))
