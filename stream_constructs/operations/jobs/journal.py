"""What lets an operation be killed at any moment: a lease, and a record of work in hand.

Both live in the consumer's bucket, so that anyone can resume from any machine.
"""

import contextlib
import os
import re
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, Self, TypeVar

from stream_constructs.operations.deployed.bucket import Bucket
from stream_constructs.operations.errors import OperationError
from stream_constructs.protocol.manifest import OPERATIONS_PREFIX
from stream_constructs.protocol.typed import load, parse_json
from stream_constructs.runtime.models import WrongShape
from stream_constructs.runtime.values import Item, item_id
from stream_constructs.sdk.store import lost_race

FORMAT_VERSION = 2
LEASE_SECONDS = 30
WORK_PREFIX = f"{OPERATIONS_PREFIX}work/"
"""Where a verify keeps its lists of keys. There may be very many, so they sort after all else."""
_OPERATIONS = {"backfill", "redrive", "repair", "replay", "verify"}
_LAYOUT = re.compile(
    rf"{OPERATIONS_PREFIX}(?P<operation>[^/]+)/"
    r"(lease|board|result|whole-result|trial-result|plans/[^/]+|entries/(?P<entry>[^/]+))"
)
_READERS = 16
UNREADABLE = RecursionError, ValueError
_MAX_CLOCK_ERROR_SECONDS = 24 * 60 * 60


class Busy(OperationError):
    """Another run of the operation has the lease."""


class _LeaseLost(OperationError):
    """The stored lease is not this run's."""


class _NewerFormat(OperationError):
    """A later release wrote the entry."""


@dataclass(frozen=True)
class _Lease:
    holder: str
    run: str
    until: float


@dataclass(frozen=True)
class _Versioned:
    version: int


@dataclass(frozen=True)
class Entry:
    """One worker's place.

    Attributes:
        pending: Keys that may have been delivered, with no confirming read since.
        next_key: Where a scan goes on after those.
        finished: Whether the scan has nothing after those.
        scanned: How many items the scan has passed, for a progress bar.
        replayed: For pending items whose parked change was replayed, the state that it led to, as
            a fingerprint by item ID.
    """

    pending: list[dict[str, Any]] = field(default_factory=list)
    next_key: dict[str, Any] | None = None
    finished: bool = False
    scanned: int = 0
    replayed: dict[str, str] = field(default_factory=dict)

    def check_keys(self, is_key: Callable[[Item], bool]) -> None:
        if not all(is_key(keys) for keys in (*self.pending, self.next_key) if keys is not None):
            raise WrongShape("its keys are not this table's")


T = TypeVar("T")
EntryT = TypeVar("EntryT", bound=Entry)


class Journal:
    """The entries of one kind of operation, held by one run at a time.

    In a `with` block, a process holds the lease for as long as it lives.

    Args:
        execution: The ARN of the execution for which to `take` the lease instead.
        has_ended: Tells whether an execution is over, and so its lease too.

    Attributes:
        previous_run_ended: No earlier run began an invocation after this time.
        problems: What to tell the operator of the objects that could not be read.
    """

    def __init__(
        self,
        bucket: Bucket,
        operation: str,
        *,
        execution: str | None = None,
        has_ended: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self.operation = operation
        self.previous_run_ended = 0.0
        self.problems: list[str] = []
        self._bucket = bucket
        self._prefix = f"{OPERATIONS_PREFIX}{operation}/"
        self._lease_key = f"{self._prefix}lease"
        self.run = execution or str(uuid.uuid4())
        self._holder = f"the execution {execution.rpartition(':')[2]}" if execution else _whoami()
        self._has_ended = has_ended
        self._etag: str | None = None
        self._held_until = 0.0
        self._renewal_error: Exception | None = None
        self._released = threading.Event()

    def take(self, seconds: float) -> None:
        """Take the lease or extend it, or raise if another run has it."""
        if stored := self._bucket.get_bytes(self._lease_key):
            lease, self._etag = _read_lease(stored[0]), stored[1]
            if lease is None:
                self.problems.append(f"{self._lease_key} in the bucket is no lease; replacing it")
            elif lease.until > time.time() and lease.run != self.run:
                if not is_execution(lease.run):
                    raise self._busy(lease.holder)
                if not self._has_ended(lease.run):
                    raise Busy(f"{lease.holder} is running a {self.operation} of this consumer")
            self.previous_run_ended = min(lease.until, time.time()) if lease else time.time()
        try:
            self._hold(seconds)
        except _LeaseLost:
            raise self._busy("someone else") from None

    def release(self) -> None:
        """Give the lease up, if it is this run's."""
        with contextlib.suppress(Exception):  # it runs out anyway, and must not hide another error
            self._etag = self._etag or self._etag_of_own_lease()
            self._hold(0)

    def __enter__(self) -> Self:
        self.take(LEASE_SECONDS)
        self._heartbeat = threading.Thread(target=self._renew, daemon=True)
        self._heartbeat.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._heartbeat.join()
        self.release()

    def check_held(self) -> None:
        """Raise unless the lease is still ours, as it may not be after a laptop's sleep."""
        error = self._renewal_error
        if isinstance(error, _LeaseLost):
            raise OperationError(str(error))
        if time.time() >= self._held_until:
            why = (
                f"could not renew its lease ({error}), so"
                if error
                else "was stalled for so long that"
            )
            raise OperationError(
                f"this {self.operation} {why} another may have started; run it again to go on"
            )

    def entries(self, is_key: Callable[[Item], bool]) -> dict[str, Entry]:
        """Return the entries by name, and add any object that is not one to `problems`.

        Args:
            is_key: Tells whether some keys fit the table.
        """
        return read_entries(self._bucket, self.operation, Entry, is_key, self.problems.append)

    def write(self, name: str, entry: Entry) -> None:
        self.check_held()
        self._bucket.put(entry_key(self.operation, name), {"version": 1, **vars(entry)})

    def clear(self, name: str) -> None:
        self.check_held()
        self._bucket.delete(entry_key(self.operation, name))

    def _hold(self, seconds: float) -> None:
        try:
            self._write_lease(seconds)
        except Exception as error:
            if not lost_race(error):
                raise
            # A write of ours whose reply was lost changes the ETag just as a rival's does.
            self._etag = self._etag_of_own_lease()
            self._write_lease(seconds)

    def _write_lease(self, seconds: float) -> None:
        until = time.time() + seconds
        lease = vars(_Lease(self._holder, self.run, until))
        condition = {"IfMatch": self._etag} if self._etag else {"IfNoneMatch": "*"}
        self._etag = self._bucket.put(self._lease_key, lease, **condition)
        self._held_until = until

    def _etag_of_own_lease(self) -> str:
        stored = self._bucket.get_bytes(self._lease_key)
        lease = _read_lease(stored[0]) if stored else None
        if not (stored and lease):
            fate = "overwritten" if stored else "deleted"
            raise _LeaseLost(
                f"the lease of this {self.operation} was {fate}; run it again to go on"
            )
        if lease.run != self.run:
            raise _LeaseLost(
                f"{lease.holder} took over this {self.operation}; "
                "if that does not finish, run it again to go on"
            )
        return stored[1]

    def _renew(self) -> None:
        while not self._released.wait(LEASE_SECONDS / 4):
            try:
                self._hold(LEASE_SECONDS)
                self._renewal_error = None
            except Exception as error:  # check_held stops the work if this keeps failing
                self._renewal_error = error
                if isinstance(error, _LeaseLost):
                    return

    def _busy(self, holder: str) -> Busy:
        return Busy(
            f"{holder} is running a {self.operation} of this consumer; "
            f"if that was killed, try again in {LEASE_SECONDS} seconds"
        )


def entry_key(operation: str, name: str) -> str:
    return f"{OPERATIONS_PREFIX}{operation}/entries/{name}"


def read_entries(
    bucket: Bucket,
    operation: str,
    kind: type[EntryT],
    is_key: Callable[[Item], bool],
    report: Callable[[str], None],
) -> dict[str, EntryT]:
    """Return an operation's entries by name, and report each object that is none."""

    def read(name: str) -> EntryT | None:
        key = entry_key(operation, name)
        stored = bucket.get_bytes(key)
        try:
            return stored and parse_entry(stored[0], operation, kind, is_key)
        except UNREADABLE as error:
            report(
                f"Ignoring {key} in the bucket, which is no checkpoint ({error!s:.200}). "
                "If it was one, the sink may keep old data for the items that it listed"
            )
            return None

    names = []
    for key in _keys(bucket):
        if not (place := _LAYOUT.fullmatch(key)):
            report(f"Ignoring {key} in the bucket, which no operation wrote")
        elif place["operation"] == operation and place["entry"]:
            names.append(place["entry"])
    with ThreadPoolExecutor(_READERS) as pool:
        found = zip(names, pool.map(read, names), strict=True)
        return {name: entry for name, entry in found if entry}


def parse_entry(
    body: bytes, operation: str, kind: type[EntryT], is_key: Callable[[Item], bool]
) -> EntryT:
    """Raise one of `UNREADABLE` if it is no entry."""
    entry = parse_document(body, operation, kind)
    entry.check_keys(is_key)
    return replace(entry, pending=distinct(entry.pending))


def parse_document(body: bytes, operation: str, kind: type[T]) -> T:
    """Read anything that an operation stored. Raise one of `UNREADABLE` if it is damaged."""
    document = parse_json(body)
    if load(_Versioned, document).version > FORMAT_VERSION:
        raise _NewerFormat(f"a newer stream-constructs began this {operation}; upgrade this one")
    return load(kind, document)


def distinct(keys: list[Item]) -> list[Item]:
    return list({item_id(each): each for each in keys}.values())


def unfinished_operations(bucket: Bucket) -> list[str]:
    """Name the operations that have work in hand but that nobody is running."""
    started: set[str] = set()
    for key in _keys(bucket):
        place = _LAYOUT.fullmatch(key)
        if place and place["entry"] and (operation := place["operation"]) in _OPERATIONS - started:
            try:
                if stored := bucket.get_bytes(key):
                    parse_document(stored[0], operation, Entry)
                    started.add(operation)
            except _NewerFormat:
                started.add(operation)
            except UNREADABLE:
                pass  # no run would clear it
    return [operation for operation in sorted(started) if not running(bucket, operation)]


def running(bucket: Bucket, operation: str) -> str | None:
    """Return the ID of the run that has an operation's lease. An execution's is its ARN."""
    stored = bucket.get_bytes(f"{OPERATIONS_PREFIX}{operation}/lease")
    lease = _read_lease(stored[0]) if stored else None
    return lease.run if lease and lease.until > time.time() else None


def is_execution(run: str) -> bool:
    return run.startswith("arn:")


def _keys(bucket: Bucket) -> Iterator[str]:
    keys = (listed["Key"] for listed in bucket.list(OPERATIONS_PREFIX))
    return takewhile(lambda key: not key.startswith(WORK_PREFIX), keys)


def _read_lease(body: bytes) -> _Lease | None:
    try:
        lease = load(_Lease, parse_json(body))
    except UNREADABLE:
        return None
    return lease if 0 <= lease.until < time.time() + _MAX_CLOCK_ERROR_SECONDS else None


def _whoami() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"
