"""Finding the failed assertions among the errors that the runtime catches.

To the runtime, one is a bad change like any other: it is retried, parked, or in `write_all` got
round by halving the request. The test that made the assertion would never hear of it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_found: ContextVar[list[AssertionError] | None] = ContextVar("found", default=None)


@contextmanager
def raising_failed_assertions() -> Iterator[None]:
    """Raise, as the block ends, the first assertion that `notice` was shown during it."""
    found: list[AssertionError] = []
    token = _found.set(found)
    try:
        yield
    finally:
        _found.reset(token)
    if found:
        raise found[0]


def notice(error: BaseException) -> None:
    """Look at an error, and at those that led to it, as a handler may wrap its sink's."""
    found, pending, seen = _found.get(), [error], set()
    while pending and found is not None:
        if id(error := pending.pop()) in seen:
            continue
        seen.add(id(error))
        if isinstance(error, AssertionError):
            found.append(error)
        members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        pending += [e for e in (error.__cause__, error.__context__, *members) if e is not None]
