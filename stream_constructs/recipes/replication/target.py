"""Reaching a replication's target, in this environment or another."""

from collections import defaultdict
from collections.abc import Sequence
from typing import cast

from aws_cdk import ArnFormat, Resource, Stack, Stage
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam

from stream_constructs.cdk.access.permissions import Permissions
from stream_constructs.cdk.binding import Binding
from stream_constructs.cdk.known import key_of, location_of, path_of, stack_of, table_name
from stream_constructs.cdk.source.table_facts import (
    TableFacts,
    address_of,
    differ,
    environment_of,
    facts_of,
    in_other_environment,
)
from stream_constructs.filters.tokens import is_unresolved

READ_ACTIONS = ("dynamodb:BatchGetItem", "dynamodb:Query", "dynamodb:Scan")

_SINK = "replicated table"


class Target:
    """The table that a replication writes to, and the role that it does so with, if any."""

    def __init__(self, binding: Binding, table: dynamodb.ITable, role: iam.IRole | None) -> None:
        self.table = table
        self.role = role
        self.facts = facts_of(table)
        self.env = environment_of(table)
        self._binding = binding
        self._stack = stack_of(binding.scope)
        self._check_reachable()
        self._check_keys()
        self._check_no_cycle()
        self.address = table.table_name if role else address_of(table, self._stack)
        for resource in (table, role):
            if resource and in_other_environment(resource, self._stack):
                self._deploy_after(Stack.of(resource))

    def allow(self, permissions: Permissions, actions: Sequence[str]) -> None:
        """Let a role act on the table, directly or by assuming the target's role."""
        if self.role:
            permissions.allow(["sts:AssumeRole"], [self.role.role_arn])
            return
        permissions.allow(actions, [self.table.table_arn])
        key = key_of(self.table)
        if key and in_other_environment(key, self._stack):
            any_key = self._stack.format_arn(
                service="kms",
                region=self.env.region,
                resource="key",
                resource_name="*",
                arn_format=ArnFormat.SLASH_RESOURCE_NAME,
            )
            context = "kms:EncryptionContext:aws:dynamodb:tableName"
            permissions.allow(
                ["kms:Decrypt"],
                [any_key],
                conditions={"StringEquals": {context: self.table.table_name}},
                wildcard_reason="A key's ID cannot cross Regions; the condition names the table.",
            )
        else:
            permissions.allow_key(key)

    def equip_role(self, actions: Sequence[str]) -> None:
        """Grant the target's role what the function and `verify` need, if this app defines it."""
        if self.role and Resource.is_owned_resource(self.role):
            arn = self.table.table_arn
            iam.Grant.add_to_principal(
                grantee=self.role, actions=[*actions, *READ_ACTIONS], resource_arns=[arn]
            )
            if self.table.encryption_key:
                self.table.encryption_key.grant_decrypt(self.role)

    def _deploy_after(self, other: Stack) -> None:
        # The CDK sees no reference in a literal name, so it would deploy the stacks in any order.
        same_stage = _stage_path(other) == _stage_path(self._stack)
        if same_stage and not _depends_on(other, self._stack):
            self._stack.add_stack_dependency(other, "the replication's target")
        else:
            self._binding.warn(
                "targetNotDeployedFirst",
                f"the target's stack {other.node.path} is in another stage or depends on this one, "
                "so it cannot be made to deploy first; until it has, changes are dead-lettered",
            )

    def _check_reachable(self) -> None:
        path, error = path_of(self.table), self._binding.error
        if in_other_environment(self.table, self._stack) and self.facts.name is None:
            raise error(
                f"target {path} is in another Region or account and has no table_name, so the CDK "
                "would name it, which replaces a deployed table; import it with "
                "TableV2.from_table_arn, or set its table_name before its first deployment"
            )
        if self.role is None and differ(self.env.account, location_of(self._stack).account):
            raise error(
                f"target {path} is in account {self.env.account}; pass role=, "
                "a role there that this account may assume"
            )
        if self.role and in_other_environment(self.role, self._stack):
            resource = self.role.node.default_child
            if isinstance(resource, iam.CfnRole) and not Stack.of(resource).resolve(
                resource.role_name
            ):
                raise error(
                    f"role {self.role.node.path} is in another Region or account and has no "
                    "role_name; set one, or import it with Role.from_role_arn"
                )

    def _check_keys(self) -> None:
        ours, theirs = self._binding.source.facts.keys, self.facts.keys
        if not (ours and theirs) or any(map(is_unresolved, (*ours, *theirs))):
            return
        if list(ours.items()) != list(theirs.items()):
            raise self._binding.error(
                f"target {self.table.node.path} has the keys {_spell(theirs)}, but the source has "
                f"{_spell(ours)}; give them the same names and types"
            )

    def _check_no_cycle(self) -> None:
        source = self._binding.source.table
        start = _table_key(source, self._binding.source.facts)
        end = _table_key(self.table, self.facts)
        # The claim keeps its source's key, which every later replication would ask Node for.
        self._binding.claim_sink(_SINK, *end, details=(start, self.table))
        targets = defaultdict(list)
        for claim in self._binding.claims(_SINK):
            origin, target = cast(tuple[tuple[str, ...], dynamodb.ITable], claim.details)
            targets[origin].append((claim.names, target))
        routes: list[tuple[tuple[str, ...], list[dynamodb.ITable]]] = [(end, [source, self.table])]
        seen = set()
        while routes:
            reached, route = routes.pop()
            if reached == start:
                circle = " -> ".join(table.node.path for table in route)
                raise self._binding.error(
                    f"replication would run in a circle ({circle}), where old writes overwrite "
                    "new ones; for writes on both sides, use a global table"
                )
            if reached not in seen:
                seen.add(reached)
                routes += [(key, [*route, table]) for key, table in targets[reached]]


def _table_key(table: dynamodb.ITable, facts: TableFacts) -> tuple[str, ...]:
    """Return a value that a table shares with its replicas, and its imports by name or ARN."""
    if facts.imported and isinstance(original := table.node.scope, dynamodb.TableV2):
        table, facts = original, facts_of(original)
    env = environment_of(table)
    return env.account, env.region, facts.name or table_name(table)


def _stage_path(stack: Stack) -> str:
    stage = Stage.of(stack)
    return stage.node.path if stage else ""


def _depends_on(stack: Stack, other: Stack) -> bool:
    return any(
        each.node.path == other.node.path or _depends_on(each, other) for each in stack.dependencies
    )


def _spell(keys: dict[str, str]) -> str:
    return " and ".join(f"{name} ({type})" for name, type in keys.items())
