"""Each recipe as it is deployed: its zip and its defaults from a real synthesis."""

import atexit
import dataclasses
import json
import os
import runpy
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from unittest import mock

from benchmarks import peers
from benchmarks.network import endpoint
from benchmarks.timing import Handler, python
from benchmarks.workloads import Event, inserts, order, post, post_shapes, shapes, updates
from stream_constructs.protocol.mirror import TableMirror
from stream_constructs.protocol.relay import RelaySettings
from stream_constructs.protocol.settings import VARIABLE, Settings
from stream_constructs.recipes.aggregates.settings import AggregatesSettings
from stream_constructs.recipes.change_log.settings import ChangeLogSettings
from stream_constructs.recipes.fan_out.settings import FanOutSettings
from stream_constructs.recipes.moderation.settings import ModerationSettings
from stream_constructs.recipes.replication.settings import ReplicationSettings
from stream_constructs.recipes.search_index.settings import SearchIndexSettings
from stream_constructs.recipes.warehouse.settings import ExtractSettings
from stream_constructs.runtime.entry import HANDLER_VARIABLE

_EXAMPLES = "ChangeLog,Moderation,Replication,FanOut,Aggregates,Search,Warehouse,SingleTable"
_SCRATCH_VARIABLE = "BENCHMARKS_SCRATCH"
_TOPIC = "arn:aws:sns:us-east-1:000000000000:orders"
_BUS = "arn:aws:events:us-east-1:000000000000:event-bus/orders"
_DOMAIN = "arn:aws:es:us-east-1:000000000000:domain/orders"
_STREAM = "arn:aws:kinesis:us-east-1:000000000000:stream/relay"
_ORDERS_IN_AN_EVENT = 3_000  # about what fits in Lambda's 6 MB
_COLUMNS = ["region", "total", "status", "address", "lines", "tree", "part0"]


@dataclass(frozen=True)
class Function:
    folder: Path
    memory: int
    batch_size: int
    window: int


@dataclass(frozen=True)
class Recipe:
    name: str
    package: str
    settings: Settings
    peer: Callable[[int], Handler] | None = None
    """Given a number of threads."""
    workload: Callable[[int], Event] = partial(updates, order)  # noqa: RUF009
    shapes: Callable[[], dict[str, Event]] = shapes

    @property
    def module(self) -> str:
        return f"lambda_handlers.{self.package}.handler"

    @property
    def function(self) -> Function:
        return _functions()[f"{self.module}.handler"]

    @property
    def variables(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(dataclasses.asdict(self.settings))}

    def full_batch(self) -> Event:
        return self.workload(min(self.function.batch_size, _ORDERS_IN_AN_EVENT))

    def load(self) -> Handler:
        """Run the zip's own `handler.py`, and return its handler."""
        path = self.function.folder / "lambda_handlers" / self.package / "handler.py"
        with mock.patch.dict(os.environ, self.variables):
            handler: Handler = runpy.run_path(str(path))["handler"]
        return handler


def recipes() -> dict[str, Recipe]:
    totals = AggregatesSettings(
        totals_table="totals",
        contributions_table="contributions",
        group_by=["region"],
        sums=["total"],
    )
    every = [
        Recipe("ChangeLog", "change_log", ChangeLogSettings()),
        Recipe(
            "Replication",
            "replication",
            ReplicationSettings(mirror=TableMirror(table="copy")),
            peers.replication,
        ),
        Recipe(
            "Moderation",
            "moderation",
            ModerationSettings(
                table="posts", ledger="ledger", text_attributes=["body"], band={"review": 0.5}
            ),
            peers.moderation,
            partial(inserts, post),
            post_shapes,
        ),
        Recipe(
            "FanOut to SNS",
            "fan_out",
            FanOutSettings(target_arn=_TOPIC, table_name="orders"),
            partial(peers.fan_out_to_topic, _TOPIC),
        ),
        Recipe(
            "FanOut to EventBridge",
            "fan_out",
            FanOutSettings(target_arn=_BUS, table_name="orders"),
            partial(peers.fan_out_to_bus, _BUS),
        ),
        Recipe(
            "SearchIndex",
            "search_index",
            SearchIndexSettings(arn=_DOMAIN, endpoint=endpoint(), index="orders"),
            peers.search_index,
        ),
        Recipe(
            "Warehouse",
            "warehouse",
            ExtractSettings(delivery_stream="orders", attributes=_COLUMNS),
            partial(peers.warehouse, _COLUMNS),
        ),
        Recipe("Aggregates", "aggregates", totals, peers.aggregates),
        Recipe("Relay", "relay", RelaySettings(stream_arn=_STREAM), partial(peers.relay, _STREAM)),
    ]
    return {recipe.name: recipe for recipe in every}


@cache
def scratch() -> Path:
    """Return a temporary folder, which the processes that this one starts later will share."""
    if _SCRATCH_VARIABLE not in os.environ:
        os.environ[_SCRATCH_VARIABLE] = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, os.environ[_SCRATCH_VARIABLE])
    return Path(os.environ[_SCRATCH_VARIABLE])


def _assembly() -> Path:
    folder = scratch() / "examples"
    if not (folder / "manifest.json").exists():
        variables = {
            "CDK_OUTDIR": str(folder),
            "CDK_CONTEXT_JSON": json.dumps({"examples": _EXAMPLES}),
            "CDK_VALIDATION": "false",
        }
        python("app.py", env=os.environ | variables)
    return folder


@cache
def _functions() -> dict[str, Function]:
    functions = {}
    for path in _assembly().glob("*.template.json"):
        resources = json.loads(path.read_bytes())["Resources"]
        for resource in resources.values():
            if "StartingPosition" in resource.get("Properties", {}):  # a mapping of a stream
                mapping = resource["Properties"]
                function = resources[mapping["FunctionName"]["Ref"]]["Properties"]
                handler = function["Environment"]["Variables"][HANDLER_VARIABLE]
                if "SingleTable" in path.name and ".relay." not in handler:
                    continue  # a recipe behind a relay has other defaults
                functions[handler] = Function(
                    _assembly() / f"asset.{Path(function['Code']['S3Key']).stem}",
                    function["MemorySize"],
                    mapping["BatchSize"],
                    mapping.get("MaximumBatchingWindowInSeconds", 0),
                )
    return functions
