"""Recognising one resource behind two constructs, as when it is imported twice."""

import json
import re
from dataclasses import dataclass
from typing import Self

from aws_cdk import Stage
from aws_cdk import aws_dynamodb as dynamodb
from constructs import IConstruct

from stream_constructs.cdk.known import is_token, location_of, stack_of
from stream_constructs.cdk.source.table_facts import differ, facts_of
from stream_constructs.filters.tokens import is_unresolved, without_tokens

# Of the references in a template, only these mean the same in every stack.
_LOCAL_REFERENCE = re.compile(r'"Fn::GetAtt"|"Ref": "(?!AWS::|SsmParameterValue)')


@dataclass(frozen=True)
class Identity:
    """Where a resource is, and every name that the app knows it by."""

    account: str
    region: str
    stage: str
    names: frozenset[str]

    @classmethod
    def of(cls, scope: IConstruct, arn: str, *names: str | None) -> Self:
        """Describe a resource that is defined or imported in a scope."""
        here, stage = location_of(stack_of(scope)), Stage.of(scope)
        parts = without_tokens(arn).split(":")
        region, account = parts[3:5] if len(parts) > 5 else ("", "")
        return cls(
            account=account or here.account,
            region=region or here.region,
            stage=stage.node.path if stage else "",
            names=frozenset(comparable(scope, name) for name in (arn, *names) if name),
        )

    @classmethod
    def of_table(cls, table: dynamodb.ITable) -> Self:
        return cls.of(table, table.table_arn, table.table_name, facts_of(table).name)

    def matches(self, other: Self) -> bool:
        if differ(self.account, other.account) or differ(self.region, other.region):
            return False
        # Stages that leave their environments open are each meant for one of their own.
        is_open = any(map(is_unresolved, (self.account, self.region, other.account, other.region)))
        return not (is_open and self.stage != other.stage) and bool(self.names & other.names)


def comparable(scope: IConstruct, text: str) -> str:
    """Return text that is equal for two tokens with one meaning, such as imports of one export."""
    if not is_token(text):
        return text
    resolved = stack_of(scope).resolve(text)
    if isinstance(resolved, str):
        return resolved
    written = json.dumps(resolved, sort_keys=True)
    # A name that was left to CloudFormation resolves to nothing.
    return text if resolved is None or _LOCAL_REFERENCE.search(written) else written
