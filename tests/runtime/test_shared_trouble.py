"""Shards that fail at the same moment, and share one bucket."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_constructs.runtime import each_change
from stream_constructs.runtime.ledger import DEAD_LETTER_PREFIX
from stream_constructs.sdk import store
from stream_constructs.testing import SimulatedClock, TableStream
from stream_constructs.testing.function import Context, WarmFunction
from stream_constructs.testing.table_stream import STREAM_ARN
from tests.support.fake_s3 import FakeS3


class Crowded(FakeS3):
    """Lets no shard write until every one has read."""

    def __init__(self, shards):
        super().__init__()
        self._all_have_read, self._waited = threading.Barrier(shards), threading.local()

    def put_object(self, **request):
        if not vars(self._waited):
            self._waited.once = True
            self._all_have_read.wait(timeout=60)
        return super().put_object(**request)


@pytest.mark.parametrize("shards", [2, 9, 40])
@pytest.mark.parametrize("state", [None, b"damaged"])
def test_a_bad_deploy_parks_ten_changes_however_many_shards_it_hits(monkeypatch, shards, state):
    s3, table = Crowded(shards), TableStream()
    bucket = s3.add_bucket("b")
    if state:
        bucket["trouble/state"] = state
    monkeypatch.setattr(store, "create_client", lambda *_: s3)
    batches = [[table.put({"pk": f"{s}-{n}"}).raw for n in range(20)] for s in range(shards)]

    def run(records):
        warm = WarmFunction(
            store.S3Store("b"),
            lambda _: None,
            stream=STREAM_ARN,
            allowance=3000,
            max_age=None,
            clock=SimulatedClock(),
        )
        with contextlib.suppress(Exception):  # as an invocation does that made no progress
            each_change(lambda _: 1 / 0)({"Records": records}, Context(warm, 300))

    with ThreadPoolExecutor(shards) as pool:
        list(pool.map(run, batches))

    assert sum(key.startswith(DEAD_LETTER_PREFIX) for key in bucket) == 10
