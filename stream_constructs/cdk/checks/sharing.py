"""Finding the consumers of an app that write to one place, and whether their items can meet."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

from stream_constructs.cdk.binding import Binding
from stream_constructs.cdk.checks.identity import Identity, comparable
from stream_constructs.cdk.known import path_of
from stream_constructs.filters import overlap

Layout = TypeVar("Layout")


@dataclass(frozen=True)
class Writer(Generic[Layout]):
    """A consumer that writes something for each item that its filters select.

    Attributes:
        path: The consumer's construct path.
        layout: What its recipe says of the form in which it writes.
    """

    path: str
    layout: Layout
    sink: Identity
    table: Identity
    selection: overlap.Selection

    def has_table_of(self, other: "Writer[Layout]") -> bool:
        return self.table.matches(other.table)

    def may_share_id(self, other: "Writer[Layout]") -> bool:
        """Tell whether both may ever write under one `item_id`, from one table or from two."""
        test = overlap.may_share_item if self.has_table_of(other) else overlap.may_share_id
        return test(self.selection, other.selection)

    def may_share_version(self, other: "Writer[Layout]", *, ignoring: Collection[str]) -> bool:
        """Tell whether both may get one item, while only the attributes in `ignoring` change."""
        return self.has_table_of(other) and overlap.may_share_version(
            self.selection, other.selection, ignoring=ignoring
        )


def refuse_clashes(
    binding: Binding,
    kind: str,
    sink: Identity,
    *place: str,
    layout: Layout,
    clash: Callable[[Writer[Layout], Writer[Layout]], str | None],
) -> None:
    """Claim a place in a sink, and refuse the consumer if it clashes with an earlier claimant.

    Args:
        place: What tells the place apart from others in the sink, such as an index's name.
        clash: Given this writer and an earlier one, returns the problem if there is one.
    """

    def check(patterns: Sequence[str]) -> None:
        scope, source = binding.scope, binding.source
        selection = overlap.Selection(patterns, source.schema)
        ours = Writer(path_of(scope), layout, sink, Identity.of_table(source.table), selection)
        names = (comparable(scope, name) for name in place)
        for claim in binding.claim_sink(kind, *names, details=ours):
            theirs = cast(Writer[Layout], claim.details)
            if sink.matches(theirs.sink) and (problem := clash(ours, theirs)):
                raise binding.error(problem)

    binding.check_filters(check)
