"""How far a stream has been read. Times are AWS's, in seconds since 1970."""

from dataclasses import dataclass, field


@dataclass(kw_only=True, slots=True)
class ShardPosition:
    """
    Attributes:
        read_to: No record that is still to be read arrived before this.
        since: Records that arrived before this are passed over, until one has not. It is 0
            for a shard that is read from its oldest record, which may lie long before `read_to`.
        after: The sequence number of the last record that was read.
        after_arrived_at: When that record arrived.
        finished_at: When the shard was read to its end.
    """

    parents: list[str] = field(default_factory=list)
    read_to: float
    since: float | None = None
    after: str | None = None
    after_arrived_at: float = 0
    finished_at: float | None = None

    def __post_init__(self) -> None:
        if self.after is not None and not self.after.isdecimal():
            raise ValueError(f"{self.after!r} is no sequence number")


@dataclass(kw_only=True, slots=True)
class Position:
    """Where a `StreamReader` goes on. `protocol.typed` turns it into JSON and back.

    Attributes:
        listed_at: When the shards were last listed. Any other shard was opened later.
    """

    stream_arn: str
    listed_at: float
    shards: dict[str, ShardPosition]

    def readable(self) -> dict[str, ShardPosition]:
        """Return the unfinished shards whose parents are finished."""
        unfinished = {name: s for name, s in self.shards.items() if s.finished_at is None}
        return {
            name: s for name, s in unfinished.items() if unfinished.keys().isdisjoint(s.parents)
        }

    def childless(self) -> list[ShardPosition]:
        """Return the finished shards whose children have not been listed."""
        parents = {parent for shard in self.shards.values() for parent in shard.parents}
        return [
            shard
            for name, shard in self.shards.items()
            if shard.finished_at is not None and name not in parents
        ]

    @property
    def read_to(self) -> float:
        """The time before which every record has been read."""
        edge = [*self.readable().values(), *self.childless()]
        return min((shard.read_to for shard in edge), default=self.listed_at)

    def finish(self, name: str, now: float) -> None:
        self.shards[name].finished_at = now
        for child in self.shards.values():
            if name in child.parents:
                child.read_to = max(child.read_to, self.shards[name].read_to)
