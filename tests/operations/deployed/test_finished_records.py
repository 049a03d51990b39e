import json

import pytest

from stream_constructs.operations.jobs.snapshots import Sighting, snapshot
from stream_constructs.protocol.records import text_of
from stream_constructs.runtime import Origin
from stream_constructs.runtime.values import encode_item

LOOKALIKE = '"SizeBytes":0,"dynamodb":'


@pytest.mark.parametrize("item", [None, {"SizeBytes": 0, LOOKALIKE: LOOKALIKE, "é": "😀" * 100}])
def test_a_snapshots_text_is_its_json_whatever_the_item_holds(world, item):
    keys = encode_item({"pk": LOOKALIKE})
    earlier = keys | encode_item({"dynamodb": {"SizeBytes": 0}, "text": LOOKALIKE})
    seen = Sighting(keys, item and keys | encode_item(item), 0, earlier)
    record = snapshot(world.operator(), seen, Origin.BACKFILL)
    assert json.loads(text_of(record)) == record
    assert record["dynamodb"]["SizeBytes"] > len(json.dumps(seen.item or earlier)) * 0.9
