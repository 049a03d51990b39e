"""What `SearchIndex` adds to the bill."""

from stream_constructs.protocol.usage import Footprint

FOOTPRINT = Footprint(
    batch_ms=11,
    change_ms=0.06,
    notes=["OpenSearch is billed by its capacity, which is left out, and not by the request."],
)
