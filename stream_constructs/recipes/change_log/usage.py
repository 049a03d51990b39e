"""What `ChangeLog` adds to the bill."""

from stream_constructs.protocol.schema import StreamSchema
from stream_constructs.protocol.usage import PLAIN_JSON, Footprint, Usage, image_count


def footprint(schema: StreamSchema, *, images: bool) -> Footprint:
    items = PLAIN_JSON * image_count(schema.view_type) if images else 0
    return Footprint(
        usage=[Usage(price="log_gb", bytes=150, items=items)], batch_ms=1, change_ms=0.2
    )
