"""Serving a burst of invocations from a few processes.

MiniStack starts an interpreter for each invocation that finds none free. A backfill makes dozens at
once, and starting that many takes far longer than their work does.
"""

import time
from typing import Any

from stream_constructs.local.patches.patching import Properties, Wrapper, core, service, wraps

_WORKERS = 4
_TICK_SECONDS = 0.01
_PATIENCE_TICKS = 50


def share_workers() -> None:
    runtime = core("lambda_runtime")

    @wraps(service("lambda_svc"), "acquire_worker")
    def wait_for_a_free_one(
        original: Wrapper, name: str, config: Properties, code: bytes, qualifier: str
    ) -> Any:
        key, ticks = runtime._worker_key(name, config, qualifier), 0
        # Not for ever, since the busy ones may be slow, at a breakpoint, or waiting for this call.
        while ticks < _PATIENCE_TICKS:
            lease = original(name, config, code, qualifier, max_concurrency=_WORKERS)
            if lease[0]:
                return lease
            time.sleep(_TICK_SECONDS)
            workers = runtime._workers.get(key, ())
            ticks += not any(getattr(each, "starting", False) for each in workers)
        return original(name, config, code, qualifier)
