import json
import math
import random
from base64 import b64encode

import pytest
from boto3.dynamodb.conditions import Attr

from lambda_handlers.warehouse.extract import extract
from lambda_handlers.warehouse.records import split_lines
from lambda_handlers.warehouse.transform import rows_of
from lambda_handlers.warehouse.version import Versions
from stream_constructs.cdk.where import to_condition
from stream_constructs.protocol.selection import Selection
from stream_constructs.recipes.warehouse.settings import ExtractSettings
from stream_constructs.runtime import each_batch
from stream_constructs.testing import TableStream, deliver
from tests.recipes.warehouse.pipeline import SWOLLEN_VALUES, Pipeline, recorded
from tests.support.faults import Misfortune, busy_table


def lines(records):
    return [json.loads(line) for record in records for line in split_lines(record)]


def test_small_changes_are_packed_so_that_rounding_to_5_kb_costs_little():
    table = TableStream()
    changes = [table.put({"pk": f"item-{n}", "n": n}) for n in range(5000)]

    records = Pipeline(("n", "bigint")).extract(*changes)

    assert len(lines(records)) == 5000
    billed = sum(math.ceil(len(record) / 5120) * 5120 for record in records)
    assert billed < 1.05 * sum(map(len, records))


def test_only_an_items_last_change_and_the_chosen_attributes_leave_the_function():
    table = TableStream()
    changes = [table.put({"pk": "a", "n": n, "password": "hunter2"}) for n in range(3)]

    (line,) = lines(Pipeline(("n", "bigint")).extract(*changes))

    assert line[2:] == [{"pk": {"S": "a"}}, {"n": {"N": "2"}}]


def test_an_item_that_stops_matching_is_deleted_and_nothing_unselected_leaves_the_function():
    table, pipeline = TableStream(), Pipeline(("n", "bigint"))
    selection = Selection(where=to_condition(Attr("paid").eq(True)), omit=["n.card"])
    settings = ExtractSettings(delivery_stream="test", attributes=["n"], selection=selection)
    pipeline.handler = each_batch(lambda b: extract(b, pipeline.firehose, settings, Versions()))

    (entered,) = pipeline.extract(table.put({"pk": "ann", "paid": True, "n": {"card": 1, "x": 2}}))
    (left,) = pipeline.extract(table.update({"pk": "ann", "paid": False}), table.put({"pk": "bob"}))

    assert b"card" not in entered
    assert b'"ann"' not in left
    row, tombstone = map(json.loads, rows_of(b64encode(entered + left), pipeline.settings))
    assert row["_unconverted"] == {"n": {"x": 2}}
    assert (tombstone["_id"], tombstone["_deleted"]) == (row["_id"], True)


def three_records(pipeline):
    table = TableStream()
    changes = [table.put({"pk": key, "text": "x" * 90_000}) for key in "abc"]
    return deliver(pipeline.handler, changes, retry_attempts=0)


def test_when_firehose_rejects_record_2_of_3_it_alone_is_resent():
    pipeline, answers = Pipeline(("text", "text")), iter([False, True, False, False])
    pipeline.firehose.rejects = lambda _: next(answers)

    delivery = three_records(pipeline)

    calls = pipeline.firehose.calls
    assert (len(calls), calls.count(calls[1])) == (4, 2)
    assert len(delivery.delivered) == 3


def test_an_entry_that_firehose_never_takes_is_dead_lettered():
    pipeline = Pipeline(("text", "text"))
    pipeline.firehose.rejects = lambda index: b'"c"' in pipeline.firehose.calls[-1][index]

    delivery = three_records(pipeline)

    assert [change.keys["pk"] for change in delivery.dead_letters] == ["c"]


@pytest.mark.parametrize("kind", SWOLLEN_VALUES)
def test_an_item_of_400_kb_fits_a_record(kind):
    change = TableStream().put({"pk": "a", "value": SWOLLEN_VALUES[kind](random.Random(1))})

    (line,) = lines(Pipeline(("value", "jsonb")).extract(change))

    assert line[3] == {"value": change.new.raw["value"]}


def test_a_stream_without_new_images_fails_rather_than_deleting_rows(capsys):
    pipeline = Pipeline(("n", "bigint"))

    delivery = deliver(pipeline.handler, [TableStream(view_type="KEYS_ONLY").put({"pk": "a"})])

    assert len(delivery.dead_letters) == 1
    assert not pipeline.firehose.records
    assert "has no new image; give the table's stream" in capsys.readouterr().out


def test_a_record_without_a_time_is_refused():
    record = TableStream().put({"pk": "a"}).raw
    del record["dynamodb"]["ApproximateCreationDateTime"]

    delivery = deliver(Pipeline(("n", "bigint")).handler, [record])
    assert "no ApproximateCreationDateTime to order it by" in str(delivery.errors[0])
    assert len(delivery.dead_letters) == 1


def test_no_change_is_lost_to_faults():
    table, misfortune = busy_table(1), Misfortune(1, throttle="ServiceUnavailableException")
    pipeline = Pipeline(("version", "bigint"), misfortune=misfortune)

    delivery = misfortune.deliver(pipeline.handler, table.changes, batch_size=10)

    assert delivery.dead_letters == delivery.lost == []
    assert misfortune.struck["partial rejection"]
    sent = lines(pipeline.firehose.records)
    random.Random(1).shuffle(sent)
    newest = {keys["pk"]["S"]: item for _, _, keys, item in sorted(sent, key=lambda v: v[:2])}
    assert {key: item for key, item in newest.items() if item} == {
        item["pk"]["S"]: {"version": item["version"]} for item in table.items.values()
    }


def test_only_the_first_snapshot_of_a_run_waits_and_each_beats_what_came_before_it():
    pipeline, change = Pipeline(("n", "bigint")), TableStream().put({"pk": "a"})
    began = pipeline.clock.time()
    snapshot = recorded(change, at=began, origin="repair")

    versions = []
    for record in (change, snapshot, snapshot):
        versions += [line[:2] for line in lines(pipeline.extract(record))]

    assert versions[0] < versions[1] < versions[2]
    assert pipeline.clock.time() - began < 3.1
