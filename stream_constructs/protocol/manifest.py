"""What a deployed consumer tells the command about itself, through an output of its stack."""

import json
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum

from stream_constructs.protocol.mirror import FunctionMirror, TableMirror
from stream_constructs.protocol.review import VerdictSource
from stream_constructs.protocol.selection import Selection
from stream_constructs.protocol.typed import load

OUTPUT_DESCRIPTION = "Read by the stream-constructs command"
FORMAT_VERSION = 1

SWEEPER_ID = "StreamConstructsSweeper"
"""The construct ID, in its stack, of the function that announces overlooked dead letters."""

OPERATIONS_PREFIX = "operations/"
"""Where the command keeps the progress of a redrive, backfill or repair in the bucket."""

FORWARDED_FOLDER = "relay/"
"""Where, among a consumer's dead letters, a redrive of its relay puts the copies."""


class Replay(StrEnum):
    """What a handler needs when a change reaches it late, as in a redrive."""

    CURRENT_STATE = "current-state"
    """It mirrors the table, so it gets the item as it is now."""
    AS_RECORDED = "as-recorded"
    """It needs every event, however late."""
    ASK = "ask"
    """Unknown. A change is replayed if its item has not changed since, or else you choose."""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """A consumer's resources, and how its handler wants to be operated.

    Attributes:
        path: The consumer's construct path.
        alias: The path of the `StreamTable` that stands for this consumer, if one does.
        no_backfill: Why the handler cannot be backfilled, if it cannot.
        allowance: For how many seconds a failing change may be held, if the runtime parks.
        relay: The name of the relay that it reads, if it reads one.
        is_relay: Whether it is the reader of a relay, whose name is then its `alias`.
        jobs: The ARN of the state machine that runs its jobs, if it has one.
        mirror: The copy that the handler keeps, if that is a DynamoDB table.
        function_mirror: That copy, if it is in any other store.
        verdicts: Where the handler writes verdicts, if it moderates.
    """

    version: int = FORMAT_VERSION
    path: str
    alias: str | None = None
    mapping: str
    table: str
    bucket: str
    queue: str
    alarms: list[str] = field(default_factory=list)
    replay: Replay = Replay.ASK
    no_backfill: str | None = None
    allowance: float | None = None
    relay: str | None = None
    is_relay: bool = False
    mirror: TableMirror | None = None
    function_mirror: FunctionMirror | None = None
    jobs: str | None = None
    verdicts: VerdictSource | None = None

    @property
    def name(self) -> str:
        """The shortest name by which the command knows the consumer."""
        return self.alias or self.path

    @property
    def mirrored(self) -> Selection | None:
        """What the handler keeps a copy of, if `verify` can check that copy."""
        return self.function_mirror.selection if self.function_mirror else self.mirror

    def to_json(self) -> str:
        # Escaped to ASCII, since CloudFormation gives other characters back as question marks.
        return json.dumps(asdict(self), separators=(",", ":"))


@dataclass(frozen=True, kw_only=True)
class UnreadableManifest:
    """A consumer that this release cannot operate, under whatever name could be made out."""

    path: str
    alias: str | None = None
    problem: str = ""

    @property
    def name(self) -> str:
        return self.alias or self.path


def read_manifest(text: str, unnamed: str) -> Manifest | UnreadableManifest:
    """Read a stack output. It never raises, so one consumer cannot hide the others.

    A release adds fields freely, and raises `version` only if ignoring them would do harm.

    Args:
        unnamed: What to call the consumer if not even its path can be read.
    """
    named = UnreadableManifest(path=unnamed)
    try:
        document = json.loads(text)
        named = load(UnreadableManifest, document)
        if document.get("version", FORMAT_VERSION) <= FORMAT_VERSION:
            return load(Manifest, document)
        problem = "it was deployed by a newer stream-constructs; upgrade this one"
    except (RecursionError, TypeError, ValueError) as error:
        problem = f"its stack output cannot be read ({error}); deploy its stack again"
    return replace(named, problem=problem)
