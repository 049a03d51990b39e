from dataclasses import dataclass

from stream_constructs.protocol.mirror import TableMirror
from stream_constructs.protocol.settings import Settings


@dataclass(frozen=True, kw_only=True)
class ReplicationSettings(Settings):
    """The copy to keep.

    Attributes:
        source: The table that is copied, which only an archive reads.
    """

    mirror: TableMirror
    source: str = ""
    concurrency: int = 32
