"""Policies that belong to a consumer, on a role that may be imported or in another stack."""

from collections.abc import Callable
from functools import cache

import jsii
from aws_cdk import Names
from aws_cdk import aws_iam as iam
from constructs import Construct

from stream_constructs.cdk.known import node_of, note_scope

_CUSTOMIZE_ROLES = "@aws-cdk/iam:customizeRoles"


def attach_policy(scope: Construct, id: str, role: iam.IRole) -> iam.Policy:
    """Give the role a policy that lives with `scope`, so that no cycle between stacks arises."""
    if node_of(scope).try_get_context(_CUSTOMIZE_ROLES):
        return _ReportedPolicy(scope, id, role)
    # The default name is the logical ID, which two stacks that share a role could both have.
    name = Names.unique_resource_name(scope, max_length=100) + id
    policy = iam.Policy(scope, id, policy_name=name)
    note_scope(policy, scope)
    role.attach_inline_policy(policy)
    return policy


class _ReportedPolicy(iam.Policy):
    """Under `Role.customize_roles`, only statements that are added to the role reach the report."""

    def __init__(self, scope: Construct, id: str, role: iam.IRole) -> None:
        super().__init__(scope, id)
        self._role = role

    def add_statements(self, *statements: iam.PolicyStatement) -> None:
        for statement in statements:
            self._role.add_to_principal_policy(statement)


@jsii.implements(iam.IPrincipal)
class RoleThroughPolicy:
    """Stands in for a role when something is granted to the consumer.

    A resource's policy names the role itself. Statements for the role go into a policy of ours.
    """

    def __init__(self, role: iam.IRole, create_policy: Callable[[], iam.Policy]) -> None:
        self._role = role
        self._policy = cache(create_policy)  # only on demand: the CDK refuses an empty one

    @property
    def grant_principal(self) -> iam.IPrincipal:
        return self

    @property
    def assume_role_action(self) -> str:
        return self._role.assume_role_action

    @property
    def policy_fragment(self) -> iam.PrincipalPolicyFragment:
        return self._role.policy_fragment

    @property
    def principal_account(self) -> str | None:
        return self._role.principal_account

    def add_to_principal_policy(
        self, statement: iam.PolicyStatement
    ) -> iam.AddToPrincipalPolicyResult:
        self._policy().add_statements(statement)
        return iam.AddToPrincipalPolicyResult(
            statement_added=True, policy_dependable=self._policy()
        )
