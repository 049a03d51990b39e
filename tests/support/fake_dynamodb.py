"""A DynamoDB client over tables in memory, with the documented limits. Threads may share it.

Items are in the form that events use, as with the clients of `stream_constructs.sdk`.
"""

import functools
import math
import threading
import zlib
from collections import Counter
from typing import NamedTuple

from stream_constructs.protocol.condition import holds
from tests.support.fake_expressions import Expressions
from tests.support.fake_table import FakeTable, item_size
from tests.support.faults import aws_error

_MEGABYTE = 1024 * 1024


def _operation(method):
    @functools.wraps(method)
    def call(self, **request):
        self.requests.append((method.__name__, request))
        self.on_request(method.__name__, request)
        try:
            return method(self, request)
        except ValueError as error:
            with self.lock:
                self.refused[str(error)] += 1
            raise aws_error("ValidationException", message=str(error)) from None

    return call


class FakeDynamoDB:
    """Reads must be strongly consistent, since nothing here could show a stale one.

    Args:
        misfortune: Strikes before each read or write, at a batch's entries, and after a write.
        items_per_scan: Ends a page early, as its 1 MB would with larger items.
        items_per_read: Leaves a batch's other keys unprocessed, as its 16 MB would.

    Attributes:
        requests: Each operation's name and arguments, in order.
        on_request: Called with those two before anything is read or written.
        rejects: Tells whether to leave a batch's next entry unprocessed, or to cancel a
            transaction as in conflict.
        refused: How often each validation message and each reason to cancel was given.
        transactions: For each that was committed, its actions' table names and item IDs.
        lock: Hold it to write to a table's `stream` while other threads use the client.
    """

    def __init__(self, misfortune=None, *, items_per_scan=math.inf, items_per_read=math.inf):
        self.tables = {}
        self.requests = []
        self.on_request = lambda operation, request: None
        self.rejects = misfortune.rejects if misfortune else lambda: False
        self.refused = Counter()
        self.transactions = []
        self.lock = threading.RLock()
        self._before = misfortune.before if misfortune else lambda: None
        self._after = misfortune.after if misfortune else lambda: None
        self._items_per_scan = items_per_scan
        self._items_per_read = items_per_read

    def add_table(self, name, keys=None, **options):
        """Return a new `FakeTable`."""
        self.tables[name] = FakeTable(name, keys, **options)
        return self.tables[name]

    def sent(self, operation):
        return [request for name, request in self.requests if name == operation]

    @_operation
    def describe_table(self, request):
        return {"Table": self._table(request["TableName"]).describe()}

    @_operation
    def batch_get_item(self, request):
        wanted = []
        for name, asked in request["RequestItems"].items():
            assert asked["ConsistentRead"]
            table, projection = self._table(name), Expressions(asked).projection
            wanted += [(name, table.identify(key), key, projection) for key in asked["Keys"]]
        _check_batch([each[:2] for each in wanted], most=100)
        self._before()
        found, unread, size = {name: [] for name in request["RequestItems"]}, {}, 0
        with self.lock:
            for count, (name, identity, key, projection) in enumerate(wanted):
                item = self._table(name).items.get(identity, {})
                size += item_size(item)
                if count >= self._items_per_read or size > 16 * _MEGABYTE or self.rejects():
                    unread.setdefault(name, request["RequestItems"][name] | {"Keys": []})
                    unread[name]["Keys"].append(key)
                elif item:  # at the front, since no order is promised
                    found[name].insert(0, _project(item, projection))
        return {"Responses": found, "UnprocessedKeys": unread}

    @_operation
    def scan(self, request):
        assert request["ConsistentRead"]
        assert not request.keys() & {"FilterExpression", "IndexName"}, "not modelled"
        table, projection = self._table(request["TableName"]), Expressions(request).projection
        start = request.get("ExclusiveStartKey")
        after = table.identify(start) if start else ""
        segment, segments = request.get("Segment", 0), request.get("TotalSegments", 1)
        limit = min(request.get("Limit", math.inf), self._items_per_scan)
        self._before()
        with self.lock:
            items = dict(table.items)
        page, size, more = [], 0, {}
        for identity in sorted(
            each
            for each in items
            if each > after and zlib.crc32(each.encode()) % segments == segment
        ):
            page.append(_project(items[identity], projection))
            size += item_size(items[identity])
            if len(page) == limit or size >= _MEGABYTE:  # even if no item follows
                more["LastEvaluatedKey"] = table.key_of(items[identity])
                break
        if request.get("ReturnConsumedCapacity") == "TOTAL":
            more["ConsumedCapacity"] = {"CapacityUnits": max(1, math.ceil(size / 4096))}
        found = {} if request.get("Select") == "COUNT" else {"Items": page}
        return {**found, "Count": len(page), **more}

    @_operation
    def put_item(self, request):
        return self._write_one(request)

    @_operation
    def update_item(self, request):
        return self._write_one(request)

    @_operation
    def delete_item(self, request):
        return self._write_one(request)

    @_operation
    def batch_write_item(self, request):
        entries = [(name, e) for name, some in request["RequestItems"].items() for e in some]
        writes = [
            self._plan({"TableName": name, **(entry.get("PutRequest") or entry["DeleteRequest"])})
            for name, entry in entries
        ]
        _check_batch([write.place for write in writes], most=25)
        self._before()
        unprocessed = {}
        with self.lock:
            for (name, entry), write in zip(entries, writes, strict=True):
                if self.rejects():
                    unprocessed.setdefault(name, []).append(entry)
                else:
                    write.table.store(write.key, write.result())
        self._after()
        return {"UnprocessedItems": unprocessed}

    @_operation
    def transact_write_items(self, request):
        actions = [pair for each in request["TransactItems"] for pair in each.items()]
        writes = [self._plan(action) for _, action in actions]
        _check_batch([write.place for write in writes], most=100)
        if sum(item_size(write.item or write.key) for write in writes) > 4 * _MEGABYTE:
            raise ValueError("the transaction is over 4 MB")
        self._before()
        with self.lock:
            codes = ["None" if write.is_allowed() else "ConditionalCheckFailed" for write in writes]
            if self.rejects():
                codes[-1] = "TransactionConflict"
            if set(codes) != {"None"}:
                self.refused.update(set(codes) - {"None"})
                reasons = [{"Code": code} for code in codes]
                raise aws_error("TransactionCanceledException", CancellationReasons=reasons)
            results = [write.result() for write in writes]  # all, or none if one is too big
            for (kind, _), write, result in zip(actions, writes, results, strict=True):
                if kind != "ConditionCheck":
                    write.table.store(write.key, result)
            self.transactions.append([write.place for write in writes])
        self._after()
        return {}

    def _table(self, name_or_arn):
        if table := self.tables.get(name_or_arn.rpartition("/")[2]):
            return table
        raise aws_error("ResourceNotFoundException", message=f"no table {name_or_arn}")

    def _plan(self, action):
        table, item = self._table(action["TableName"]), action.get("Item")
        key = table.key_of(item) if item else action["Key"]
        write = _Write(table, key, table.identify(key), item, Expressions(action))
        if table.keys.keys() & (write.expressions.assignments or {}):
            raise ValueError("an update cannot set a key")
        table.check(item or key)
        if table.refuses(item or key):
            raise ValueError("the table refuses the item")
        return write

    def _write_one(self, request):
        write = self._plan(request)
        self._before()
        with self.lock:
            if not write.is_allowed():
                raise aws_error("ConditionalCheckFailedException")
            write.table.store(write.key, write.result())
        self._after()
        return {}


class _Write(NamedTuple):
    """A put if it has an item, an update if it has assignments, and otherwise a delete."""

    table: FakeTable
    key: dict
    identity: str
    item: dict | None
    expressions: Expressions

    @property
    def place(self):
        return self.table.name, self.identity

    def is_allowed(self):
        condition = self.expressions.condition
        return not condition or holds(condition, self.table.items.get(self.identity, {}))

    def result(self):
        if not self.expressions.assignments:
            return self.item
        updated = self.table.items.get(self.identity, self.key) | self.expressions.assignments
        updated = {name: value for name, value in updated.items() if value is not None}
        self.table.check(updated)
        return updated


def _check_batch(places, *, most):
    if not 1 <= len(places) <= most:
        raise ValueError(f"a request takes 1 to {most} items")
    if len(set(places)) < len(places):
        raise ValueError("a request names an item twice")


def _project(item, names):
    return {name: item[name] for name in names or item if name in item}
