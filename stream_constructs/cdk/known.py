"""Facts that never change, each asked of Node only once.

Reading any attribute of a CDK object is a round trip to Node, and those are most of what this
library adds to a synthesis. What a user can still alter, such as a resource's properties, does not
belong here.
"""

from collections.abc import Callable
from functools import wraps
from typing import NamedTuple, TypeVar

from aws_cdk import ConstructSelector, Duration, Stack, Stage, Token
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_kinesis as kinesis
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_s3 as s3
from constructs import IConstruct, Node

from stream_constructs.filters.tokens import is_unresolved

_Subject = TypeVar("_Subject")
_Fact = TypeVar("_Fact")

_RESOURCE = ConstructSelector.cfn_resource()  # one trip, where `node.default_child` is two
_scopes: dict[int, tuple[IConstruct, IConstruct]] = {}
"""By a construct's identity: the construct, so that the identity stays its own, and its scope."""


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
def resource_of(construct: IConstruct) -> IConstruct | None:
    """Return an L1 itself, or the one behind an L2. An import has none."""
    return next(iter(_RESOURCE.select(construct)), None)


@asked_once
def stack_of(construct: IConstruct) -> Stack:
    _, scope = _scopes.get(id(construct), (None, None))
    return stack_of(scope) if scope else Stack.of(construct)


def note_scope(construct: IConstruct, scope: IConstruct) -> None:
    """Say where a construct has just been made, so that Node need not be asked for its stack."""
    if not isinstance(scope, Stage):  # or the CDK's error would name the app, and not the construct
        _scopes[id(construct)] = construct, scope


@asked_once
def location_of(stack: Stack) -> Location:
    return Location(stack.account, stack.region)


@asked_once
def seconds_in(duration: Duration) -> float | None:
    """Return a duration's length, or `None` if it is a token."""
    try:
        seconds = duration.to_seconds(integral=False)
    except RuntimeError:  # the CDK cannot convert a token's unit
        return None
    return None if is_token(seconds) else seconds


@asked_once
def milliseconds_in(duration: Duration) -> float:
    return duration.to_milliseconds()


@asked_once
def timeout_of(function: lambda_.Function) -> Duration | None:
    return function.timeout


@asked_once
def key_of(resource: dynamodb.ITable | kinesis.IStream) -> kms.IKey | None:
    return resource.encryption_key


@asked_once
def table_name(table: dynamodb.ITable) -> str:
    return table.table_name


@asked_once
def bucket_name(bucket: s3.IBucket) -> str:
    return bucket.bucket_name


@asked_once
def mapping_id(mapping: lambda_.IEventSourceMapping) -> str:
    return mapping.event_source_mapping_id


def is_token(value: object) -> bool:
    """Answer as `Token.is_unresolved` does, but without Node for most numbers and text."""
    if isinstance(value, int | float) and value >= 0:  # a number token is far below zero
        return False
    if isinstance(value, str) and not is_unresolved(value):
        return False
    return (isinstance(value, str) and "${Token[" in value) or Token.is_unresolved(value)
