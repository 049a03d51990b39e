"""Starts MiniStack with our patches. Its arguments are the namespaces of the alarms that we judge.

This script runs in MiniStack's environment, where the library is not installed.
"""

import sys
from importlib import import_module, util
from pathlib import Path


def _load_library() -> None:
    # Not through sys.path, which would bring every package that is installed beside it.
    spec = util.spec_from_file_location(
        "stream_constructs", Path(__file__).parents[1] / "__init__.py"
    )
    assert spec
    sys.modules[spec.name] = util.module_from_spec(spec)


def main() -> None:
    namespaces, sys.argv[1:] = sys.argv[1:], []
    app = import_module("ministack.app")
    _load_library()
    from stream_constructs.local.patches import (
        alarms,
        bursts,
        expiry,
        kinesis,
        left_out,
        mappings,
        metrics,
        partiql,
        tables,
        topics,
        workers,
    )

    alarms.leave_to_us(namespaces)
    kinesis.add_stream_consumers()
    mappings.leave_streams_to_us()
    metrics.emit_to_file(Path.cwd())
    tables.update_in_place()
    expiry.expire_items()
    partiql.record_writes()
    topics.keep_fifo()
    left_out.stand_in_for_the_rest()
    workers.prepare_for_editing(Path.cwd())
    bursts.share_workers()
    app.main()


if __name__ == "__main__":
    main()
