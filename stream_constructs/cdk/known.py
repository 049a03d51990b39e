"""Facts that never change, each asked of Node only once.

Reading any attribute of a CDK object is a round trip to Node, and those are most of what this
library adds to a synthesis. What a user can still alter, such as a resource's properties, does not
belong here.
"""

from collections.abc import Callable
from functools import wraps
from typing import NamedTuple, TypeVar

from aws_cdk import Duration, Stack, Token
from aws_cdk import aws_lambda as lambda_
from constructs import IConstruct, Node

from stream_constructs.filters.tokens import is_unresolved

_Subject = TypeVar("_Subject")
_Fact = TypeVar("_Fact")


class Location(NamedTuple):
    account: str
    region: str


def asked_once(ask: Callable[[_Subject], _Fact]) -> Callable[[_Subject], _Fact]:
    """Remember the answer for each object, which jsii keeps for as long as the process anyway."""
    # By identity, since what a user passes need not be hashable.
    answers: dict[int, tuple[_Subject, _Fact]] = {}

    @wraps(ask)
    def recall(subject: _Subject) -> _Fact:
        if id(subject) not in answers:
            answers[id(subject)] = subject, ask(subject)
        return answers[id(subject)][1]

    return recall


@asked_once
def node_of(construct: IConstruct) -> Node:
    return construct.node


@asked_once
def path_of(construct: IConstruct) -> str:
    return node_of(construct).path


@asked_once
def stack_of(construct: IConstruct) -> Stack:
    return Stack.of(construct)


@asked_once
def location_of(stack: Stack) -> Location:
    return Location(stack.account, stack.region)


@asked_once
def seconds_in(duration: Duration) -> float | None:
    """Return a duration's length, or `None` if it is a token."""
    return None if duration.is_unresolved() else duration.to_seconds(integral=False)


@asked_once
def timeout_of(function: lambda_.Function) -> Duration | None:
    return function.timeout


@asked_once
def mapping_id(mapping: lambda_.IEventSourceMapping) -> str:
    return mapping.event_source_mapping_id


def is_token(value: object) -> bool:
    """Answer as `Token.is_unresolved` does, but without Node for a plain number or text."""
    if isinstance(value, int | float) and value >= 0:  # a number token is far below zero
        return False
    if isinstance(value, str) and not is_unresolved(value):
        return False
    return Token.is_unresolved(value)
