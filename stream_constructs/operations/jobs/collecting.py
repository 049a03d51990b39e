"""Keeping Python's cycle collector from walking the pages that workers have in hand."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """A page is many small objects with no cycles, which are freed without the collector."""
    first, *rest = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *rest)
    try:
        yield
    finally:
        gc.set_threshold(first, *rest)
