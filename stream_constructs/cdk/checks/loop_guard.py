"""Warning of a handler that could trigger itself. Lambda's loop detection ignores DynamoDB."""

from fnmatch import fnmatchcase
from typing import Any

import jsii
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from constructs import Construct, IValidation

from stream_constructs.cdk.errors import warn
from stream_constructs.cdk.known import node_of, stack_of
from stream_constructs.cdk.source.table_facts import in_other_environment

GRANTS_ID = "Grants"

_WRITES = ["putitem", "updateitem", "batchwriteitem", "partiqlinsert", "partiqlupdate"]


@jsii.implements(IValidation)
class LoopGuard:
    """Looks, once all grants are made, for one that lets the role write to the source table."""

    def __init__(self, consumer: Construct, table: dynamodb.ITable, role: iam.IRole) -> None:
        self._consumer = consumer
        self._table = table
        self._role = role

    def validate(self) -> list[str]:
        # A recipe's own grants are in another policy: it knows how not to loop.
        policies = (
            node_of(self._consumer).try_find_child(GRANTS_ID),
            node_of(self._role).try_find_child("DefaultPolicy"),
        )
        if any(isinstance(policy, iam.Policy) and self._writes(policy) for policy in policies):
            warn(
                self._consumer,
                "writesToOwnSource",
                f"the function may write to {self._table.node.path}, and each write will invoke it "
                "again; make sure it ignores its own changes, with a filter or change.changed()",
            )
        return []

    def _writes(self, policy: iam.Policy) -> bool:
        stack = stack_of(policy)
        if in_other_environment(self._table, stack):
            return False
        arn = stack.resolve(self._table.table_arn)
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
