"""What a copy of a table should hold. Its function and `verify` both judge by this."""

from dataclasses import dataclass, field

from stream_constructs.protocol.selection import Selection


@dataclass(frozen=True, kw_only=True)
class TableMirror(Selection):
    """Another DynamoDB table, with the same keys, that a consumer keeps equal to a selection.

    Attributes:
        table: The copy's name or ARN.
        role_arn: The role with which to reach it, if the caller's own will not do.
        archive_by: The source's TTL attribute, if the copy keeps expired items.
    """

    table: str
    region: str | None = None
    role_arn: str | None = None
    archive_by: str | None = None


@dataclass(frozen=True, kw_only=True)
class LagMetric:
    """A CloudWatch metric that says how long changes have been waiting somewhere."""

    namespace: str
    name: str
    dimensions: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class FunctionMirror:
    """A copy in any other store, which `verify` reads through a function with a `MirrorReader`.

    Attributes:
        selection: The items and attributes that the copy is made from.
        function: The ARN of that function, if it is not the consumer's own.
        lag_seconds: How long the store may lack a change after the consumer has taken it.
        lag_metrics: Backlogs on the way to the store, in seconds, which add to that.
    """

    selection: Selection = field(default_factory=Selection)
    function: str | None = None
    lag_seconds: float = 0
    lag_metrics: list[LagMetric] = field(default_factory=list)
