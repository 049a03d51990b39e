"""The recipe's two tables in memory, and an independent recount."""

import itertools
from collections import Counter
from contextlib import suppress
from fractions import Fraction
from functools import partial
from unittest.mock import patch

import pytest
from botocore.exceptions import ClientError

from lambda_handlers.aggregates import aggregator
from lambda_handlers.aggregates.aggregator import Aggregator
from lambda_handlers.aggregates.reader import TotalsReader
from stream_constructs.recipes.aggregates.settings import AggregatesSettings
from stream_constructs.runtime import each_batch
from stream_constructs.runtime.values import decode_item, item_id
from stream_constructs.testing import Crash
from tests.support.fake_dynamodb import FakeDynamoDB

KEYS = {"Totals": "group", "Contributions": "item"}
TOO_BIG = "the transaction is over 4 MB"
DAMAGE = [
    pytest.param(lambda row: row.pop("sums"), id="no-sums"),
    pytest.param(lambda row: row.pop("format"), id="no-format"),
    pytest.param(lambda row: row.update(sums={"M": {"amount": {"S": "lots"}}}), id="text"),
    pytest.param(lambda row: row.update(sums={"M": {}}), id="no-amount"),
]
"""Edits by hand to a row of either table."""


class Database:
    """The tables, and a handler that writes to them.

    Attributes:
        tables: Each table's rows, by `item_id`.
        meanwhile: What to run once, just before the next "commit" or "read <table>".
    """

    def __init__(self, misfortune=None):
        self.dynamodb = FakeDynamoDB(misfortune)
        self.dynamodb.on_request = self._interrupt
        self.tables = {
            name: self.dynamodb.add_table(name, {key: "S"}).items for name, key in KEYS.items()
        }
        self.meanwhile = {}

    def handler(self, group_by=("group",), sums=("amount",), **more):
        settings = AggregatesSettings(
            totals_table="Totals",
            contributions_table="Contributions",
            group_by=group_by,
            sums=sums,
            **more,
        )
        write = each_batch(Aggregator(settings, self.dynamodb).apply)
        return TotalsReader(settings, self.dynamodb).serving(write)

    @property
    def totals(self):
        """Each group's count and sums, by its key."""
        # The handler halves a request that is refused, which would hide a malformed one.
        assert set(self.dynamodb.refused) <= {
            TOO_BIG,
            "ConditionalCheckFailed",
            "TransactionConflict",
        }
        rows = map(decode_item, self.tables["Totals"].values())
        return {row["group"]: (row["count"], row["sums"]) for row in rows}

    @property
    def pending(self):
        """The rows of contributions that hold differences for the totals."""
        return [row for row in self.tables["Contributions"].values() if "pending" in row]

    def row(self, name, key):
        return self.tables[name][item_id({KEYS[name]: {"S": key}})]

    def crowd_out_once(self):
        """Cancel the next transaction, as if another writer held its last group."""

        def conflict():
            answers = iter([True])
            self.dynamodb.rejects = lambda: next(answers, False)

        self.meanwhile["commit"] = conflict

    def fail_request(self, number, error, *, after_it_lands):
        """Fail the request that comes after so many. Return a list that then holds the error."""
        counter, struck = itertools.count(), []

        def failing(call, **request):
            if next(counter) != number:
                return call(**request)
            struck.append(error)
            if after_it_lands:
                with suppress(ClientError):
                    call(**request)
            raise error

        for name in ("batch_get_item", "transact_write_items", "update_item"):
            setattr(self.dynamodb, name, partial(failing, getattr(self.dynamodb, name)))
        return struck

    def leave_pending(self, changes):
        """Apply changes as a crowded writer does that crashes before it publishes them."""
        with (
            patch.object(aggregator, "_is_quicker_to_spread", return_value=True),
            patch.object(aggregator.Publication, "run", side_effect=Crash),
            pytest.raises(Crash),
        ):
            self.handler()({"Records": [change.raw for change in changes]}, None)

    def _interrupt(self, operation, request):
        moments = [f"read {name}" for name in request.get("RequestItems", ())]
        moments += ["commit"] if operation == "transact_write_items" else []
        for moment in moments:
            self.meanwhile.pop(moment, lambda: None)()


def recount(table):
    """Return what `Database.totals` should be, for items with a text `group` and an `amount`."""
    counts, sums = Counter(), Counter()
    for item in map(decode_item, table.items.values()):
        key = f'{{"group":"{item["group"]}"}}'
        counts[key] += 1
        sums[key] += Fraction(item["amount"])
    return {key: (counts[key], {"amount": sums[key]}) for key in counts}
