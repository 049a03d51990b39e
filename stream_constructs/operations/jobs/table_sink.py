"""Reading a copy that is another DynamoDB table."""

import time
from collections.abc import Callable, Sequence
from decimal import Decimal

from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.deployed.table_reader import TableReader
from stream_constructs.operations.jobs.part import Part
from stream_constructs.operations.jobs.sinks import Held, Position, SinkPage
from stream_constructs.operations.jobs.snapshots import fingerprint
from stream_constructs.protocol.mirror import TableMirror
from stream_constructs.runtime.values import Item
from stream_constructs.sdk import services


class TableSink:
    """A `Sink` that has the same keys as the table."""

    caveat = None
    derives = False

    def __init__(
        self,
        consumer: Consumer,
        mirror: TableMirror,
        where: str | None,
        on_throttle: Callable[[], None],
    ) -> None:
        aws = consumer.aws.assuming(mirror.role_arn) if mirror.role_arn else consumer.aws
        self._mirror = mirror
        self._keys_of = consumer.table.keys_of
        self._table = TableReader(aws.client(services.DYNAMODB, mirror.region), mirror.table)
        self._table.on_throttle = on_throttle
        self._table.description = consumer.table.description  # we may not describe the copy
        self._part = Part(self._table, where)

    def lag_seconds(self) -> float:
        return 0

    def count_segments(self) -> int:
        return self._part.count_segments()

    def expected(self, items: Sequence[Item]) -> list[str | None]:
        copies = (self._mirror.copy_of(item, self._table.key_types) for item in items)
        return [None if copy is None else fingerprint(copy) for copy in copies]

    def read(self, keys: Sequence[Item]) -> list[Held | None]:
        return [None if copy is None else self._held(copy) for copy in self._table.read(keys)]

    def scan(self, segment: int, segments: int, start: Position | None, limit: int) -> SinkPage:
        page = self._part.read(segment, segments, start, limit)
        return SinkPage(list(map(self._held, page.items)), page.next_key, page.cost)

    def _held(self, copy: Item) -> Held:
        expiry = copy.get(self._mirror.archive_by or "", {}).get("N")
        is_archived = expiry is not None and Decimal(expiry) <= time.time()
        return Held(self._keys_of(copy), fingerprint(copy), is_archived)
