"""The policy that holds what this library grants to a role."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from aws_cdk import Resource
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms

from stream_constructs.cdk.access.compliance import acknowledge, wildcard_finding
from stream_constructs.cdk.errors import ConfigurationError
from stream_constructs.cdk.finishing import when_whole
from stream_constructs.cdk.known import stack_of


class Permissions:
    """The statements that a recipe or the library adds to a role.

    They are kept apart from the user's grants, so that a cdk-nag acknowledgement of ours hides no
    finding of theirs.
    """

    def __init__(self, policy: iam.Policy | iam.ManagedPolicy) -> None:
        self.policy = policy
        self._wildcards: dict[str, str] = {}
        when_whole(stack_of(policy), self._acknowledge_wildcards)

    def allow(
        self,
        actions: Sequence[str],
        resources: Sequence[str],
        *,
        conditions: Mapping[str, Any] | None = None,
        wildcard_reason: str | None = None,
    ) -> None:
        """Add a statement.

        Args:
            wildcard_reason: Why a resource with `*` in it cannot be narrower, for cdk-nag.
        """
        for name, given in ("actions", actions), ("resources", resources):
            listed = isinstance(given, Collection) and not isinstance(given, str)
            if not (listed and given and all(isinstance(each, str) for each in given)):
                raise ConfigurationError(
                    self.policy, f"{name} must be a list of one or more strings, got {given!r}"
                )
        if not isinstance(conditions, Mapping | None):
            raise ConfigurationError(
                self.policy, f"conditions must be a dict by operator, got {conditions!r}"
            )
        # From JSON, which is quicker: jsii checks the type of each of the constructor's options.
        statement = {"Action": [*actions], "Resource": [*resources], "Condition": conditions}
        self.policy.add_statements(iam.PolicyStatement.from_json(statement))
        if wildcard_reason:
            self._wildcards |= {arn: wildcard_reason for arn in resources if "*" in arn}

    def allow_key(self, key: kms.IKey | None, *actions: str) -> None:
        """Allow `kms:Decrypt` and any other actions on a resource's customer key, if it has one."""
        if key is None:
            return
        if not hasattr(key, "key_arn"):
            raise ConfigurationError(self.policy, f"allow_key takes a KMS key, got {key!r}")
        alias = getattr(key, "alias_name", None)
        if alias is None or Resource.is_owned_resource(key):
            key.grant(self.policy, "kms:Decrypt", *actions)
        elif not alias.startswith("alias/aws/"):  # those keys admit the whole account already
            # A grant on an imported alias does nothing unless a feature flag is set.
            self.allow(
                ["kms:Decrypt", *actions],
                ["*"],
                conditions={"ForAnyValue:StringEquals": {"kms:ResourceAliases": alias}},
                wildcard_reason="The key is known only by its alias, which the condition names.",
            )

    def _acknowledge_wildcards(self) -> None:
        # A finding's ID spells out the resolved ARN, which may refer to another stack.
        if self._wildcards:
            findings = map(wildcard_finding, stack_of(self.policy).resolve(list(self._wildcards)))
            acknowledge(self.policy, dict(zip(findings, self._wildcards.values(), strict=True)))
