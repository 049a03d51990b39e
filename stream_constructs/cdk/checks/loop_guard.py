"""Warning of a handler that could trigger itself. Lambda's loop detection ignores DynamoDB."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from constructs import Construct

from stream_constructs.cdk.errors import warn
from stream_constructs.cdk.finishing import when_whole
from stream_constructs.cdk.known import node_of, stack_of
from stream_constructs.cdk.source.table_facts import in_other_environment

_WRITES = ["putitem", "updateitem", "batchwriteitem", "partiqlinsert", "partiqlupdate"]


def guard_against_loops(
    consumer: Construct,
    table: dynamodb.ITable,
    role: iam.IRole,
    grants: Callable[[], iam.Policy | None],
) -> None:
    """Look, once all grants are made, for one that lets the role write to the source table.

    Args:
        grants: Returns the consumer's policy for a role that is not its own, if it has made one.
    """

    def look() -> None:
        # A recipe's own grants are in another policy: it knows how not to loop.
        policies = grants(), node_of(role).try_find_child("DefaultPolicy")
        if any(isinstance(each, iam.Policy) and _writes(each, table) for each in policies):
            warn(
                consumer,
                "writesToOwnSource",
                f"the function may write to {table.node.path}, and each write will invoke it "
                "again; make sure it ignores its own changes, with a filter or change.changed()",
            )

    when_whole(stack_of(consumer), look)


def _writes(policy: iam.Policy, table: dynamodb.ITable) -> bool:
    stack = stack_of(policy)
    if in_other_environment(table, stack):
        return False
    arn = stack.resolve(table.table_arn)
    return any(
        statement["Effect"] == "Allow"
        and any(each in (arn, "*") for each in _listed(statement.get("Resource")))
        and any(
            fnmatchcase(f"dynamodb:{write}", str(action).lower())
            for action in _listed(statement.get("Action"))
            for write in _WRITES
        )
        for statement in (stack.resolve(policy.document) or {}).get("Statement", [])
    )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
