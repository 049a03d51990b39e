"""Work that must wait until the app is whole, and references between its stacks are in place."""

from collections.abc import Callable

import jsii
from aws_cdk import Stack
from constructs import IValidation

from stream_constructs.cdk.known import asked_once, node_of


def when_whole(stack: Stack, work: Callable[[], None]) -> None:
    """Have a function called as the stack is validated, which is before cdk-nag looks at it."""
    _waiting_in(stack).append(work)


@asked_once
def _waiting_in(stack: Stack) -> list[Callable[[], None]]:
    node_of(stack).add_validation(finisher := _Finisher())
    return finisher.waiting


@jsii.implements(IValidation)
class _Finisher:
    """One serves a whole stack, since Node must call back into Python for each."""

    def __init__(self) -> None:
        self.waiting: list[Callable[[], None]] = []

    def validate(self) -> list[str]:
        for work in self.waiting:
            work()
        return []
