"""Facts that span a whole app: who reads each stream, and who writes to each sink."""

from collections import defaultdict
from dataclasses import dataclass

import jsii
from aws_cdk import Stack
from aws_cdk import aws_dynamodb as dynamodb
from constructs import Construct, IConstruct, IValidation

from stream_constructs.cdk.known import asked_once, stack_of

_METADATA_KEY = "stream-constructs:registry"


@dataclass(frozen=True, kw_only=True)
class Claim:
    """A consumer's use of something that other consumers in the app could use too.

    Attributes:
        names: What tells it apart from others of its kind, such as a domain's ARN and an index.
        table: The table whose changes the consumer gets.
        details: Whatever the claimant left for later claimants to compare with.
    """

    names: tuple[str, ...]
    consumer: Construct
    table: dynamodb.ITable
    details: object = None


@jsii.implements(IValidation)
class Registry:
    """An app's claims. It is kept on the app's root, so two apps in a process share nothing."""

    def __init__(self) -> None:
        self._claims: defaultdict[str, defaultdict[tuple[str, ...], list[Claim]]] = defaultdict(
            lambda: defaultdict(list)
        )

    @staticmethod
    def of(scope: IConstruct) -> "Registry":
        return _registry_above(stack_of(scope))

    def claim(self, kind: str, claim: Claim) -> list[Claim]:
        """Record a claim, and return the earlier ones on the same thing."""
        same = self._claims[kind][claim.names]
        same.append(claim)
        return same[:-1]

    def claims(self, kind: str) -> list[Claim]:
        return [claim for same in self._claims[kind].values() for claim in same]

    def validate(self) -> list[str]:
        # Node holds a Python object by reference only if it implements some interface.
        return []


@asked_once
def _registry_above(stack: Stack) -> Registry:
    root = stack.node.root.node
    for entry in root.metadata:
        if isinstance(entry.data, Registry):
            return entry.data
    root.add_metadata(_METADATA_KEY, registry := Registry())
    return registry
