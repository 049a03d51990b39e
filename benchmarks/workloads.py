"""The items and events that both sides are given."""

import json
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Any

from stream_constructs.testing import TableStream

Event = dict[str, Any]
Item = dict[str, Any]

REGIONS = 20


def tiny(number: int) -> Item:
    return {"pk": f"order-{number:07}", "region": f"region-{number % REGIONS}", "total": number}


def order(number: int) -> Item:
    """Ten attributes, two of them nested."""
    return tiny(number) | {
        "customer": f"customer-{number % 997}",
        "status": "OPEN",
        "gift": number % 2 == 0,
        "placed_at": "2027-01-01T12:00:00Z",
        "tags": {"web", "express"},
        "address": {"street": f"{number} High Street", "city": "Leeds", "floor": 3},
        "lines": [
            {"sku": f"sku-{line}", "quantity": line + 1, "price": Decimal("19.99")}
            for line in range(2)
        ],
    }


def large(number: int) -> Item:
    return tiny(number) | {f"part{part}": "lorem ipsum " * 330 for part in range(100)}


def deep(number: int) -> Item:
    nested: object = number
    for level in range(15):
        nested = {"level": level, "children": [nested]}
    return tiny(number) | {"tree": nested}


def post(number: int) -> Item:
    """One of 1,000 distinct short comments. As in real ones, many words are not the commonest."""
    opinions = (
        *("I really like", "Thanks for sharing", "We were disappointed by"),
        *("Not sure what to think of", "My neighbour recommended", "You should try"),
        *("Still waiting for", "Everyone keeps talking about", "I would never buy", "Just got"),
    )
    things = (
        *("this book", "the new album", "your lasagne recipe", "that game", "the blue kettle"),
        *("these photos", "the firmware update", "this one", "the hiking boots", "their coffee"),
    )
    endings = (
        *("today", "after all this time", "to be honest", "for the weekend", "despite the reviews"),
        *("so far", "at that price", "for my daughter", "again", "as a birthday present"),
    )
    words = opinions[number % 10], things[number // 10 % 10], endings[(number // 100 + number) % 10]
    return tiny(number) | {"body": f"{' '.join(words)}."}


def long_post(number: int) -> Item:
    sentences = (post(100 * number + each % 97)["body"] for each in range(200))
    return tiny(number) | {"body": " ".join(sentences)}


@cache
def updates(make: Callable[[int], Item], count: int, *, items: int | None = None) -> Event:
    """Return an event of updates, with both images, spread over so many items. Default: all."""
    table, items = TableStream(), items or count
    for number in range(items):
        table.put(make(number))
    for number in range(count):
        table.put(make(number % items) | {"total": Decimal(number) + Decimal("0.5")})
    return _as_delivered([change.raw for change in table.changes[items:]])


@cache
def inserts(make: Callable[[int], Item], count: int) -> Event:
    table = TableStream()
    for number in range(count):
        table.put(make(number))
    return _as_delivered([change.raw for change in table.changes])


def shapes() -> dict[str, Event]:
    """Return an event of each shape. Each fits in Lambda's 6 MB."""
    return {
        "1 order": updates(order, 1),
        "100 orders": updates(order, 100),
        "100 changes to one order": updates(order, 100, items=1),
        "100 items nested 31 deep": updates(deep, 100),
        "7 items of 400 KB": updates(large, 7),
        "100 tiny items": updates(tiny, 100),
        "10,000 tiny items": updates(tiny, 10_000),
    }


def post_shapes() -> dict[str, Event]:
    """Return shapes for a recipe that reads texts."""
    table = TableStream()
    for number in range(100):
        table.put(post(number) | tiny(0))
    return {
        "1 post": inserts(post, 1),
        "100 posts": inserts(post, 100),
        "100 edits to one post": _as_delivered([change.raw for change in table.changes]),
        "10 posts of 10 KB": inserts(long_post, 10),
    }


def _as_delivered(records: list[dict[str, Any]]) -> Event:
    # Through JSON, so that no two records share an object.
    event: Event = json.loads(json.dumps({"Records": records}))
    return event
