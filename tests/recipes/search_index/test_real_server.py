"""The handler against a real OpenSearch."""

import uuid
from decimal import Decimal

import pytest

from lambda_handlers.search_index.documents import document_id
from lambda_handlers.search_index.index import Entry, Index
from lambda_handlers.search_index.signed_http import SignedHttp
from stream_constructs.runtime import each_batch
from stream_constructs.runtime.bulk import Write, write_all
from stream_constructs.runtime.change import ORIGIN_FIELD, Origin
from stream_constructs.sdk import new_session
from stream_constructs.testing import TableStream, deliver
from tests.recipes.search_index.sinks import documents_of, handler_for, run_with_faults
from tests.support.servers.opensearch import MAX_REQUEST_BYTES

pytestmark = pytest.mark.servers


@pytest.fixture
def send(opensearch):
    arn = "arn:aws:es:us-east-1:000000000000:domain/test"
    return SignedHttp(new_session(), opensearch.url, arn, connections=8).request


@pytest.fixture
def name():
    return f"items-{uuid.uuid4()}"


@pytest.fixture
def mirror(send, name):
    """Deliver changes, and return the keys of those that were parked."""

    def mirror(changes, **options):
        delivery = deliver(handler_for(send, name, **options), changes, retry_attempts=2)
        return [change.keys["pk"] for change in delivery.dead_letters]

    return mirror


def test_inserts_updates_and_deletes_can_be_searched(opensearch, name, mirror):
    table = TableStream()
    assert mirror([table.put({"pk": pk, "text": "red fox", "cost": 1}) for pk in "abc"]) == []
    later = [table.put({"pk": "a", "text": "blue whale", "cost": 2}), table.delete({"pk": "b"})]
    assert mirror(later, attributes=["text"]) == []
    assert list(opensearch.documents(name, {"match": {"text": "fox"}})) == ['["c"]']
    assert opensearch.documents(name, {"match": {"text": "whale"}}) == {
        '["a"]': {"pk": "a", "text": "blue whale"}
    }


def test_every_type_of_value_is_accepted_and_kept_exactly(opensearch, name, mirror):
    table = TableStream()
    numbers = ["1", "9" * 38, "-0.1", "1E+38", "9." + "9" * 37 + "E+125", "1." + "1" * 37 + "E-130"]
    for text in numbers:
        table.put({"pk": text, "n": Decimal(text), f"n{len(text)}": Decimal(text)})
    table.put({"pk": "sets", "ns": {1, Decimal("1.5")}, "ss": {"a", ""}, "bs": {b"\xff", b""}})
    table.put({"pk": "rest", "b": b"\0\xfe", "null": None, "no": False, "l": [], "m": {"m": {}}})
    table.put({"pk": "text", "s": 'a\n{"delete":{}}\n\0😀', "long": "x" * 390_000})
    table.put({"pk": "date", "when": "2027-01-01"})
    table.put({"pk": "no date", "when": "soon"})
    assert mirror(table.changes) == []
    assert opensearch.documents(name) == documents_of(table)


def test_a_fraction_that_follows_a_whole_number_is_not_cut(opensearch, name, mirror):
    table = TableStream()
    mirror([table.put({"pk": "a", "price": 1})])
    mirror([table.put({"pk": "b", "price": Decimal("1.5")})])
    assert list(opensearch.documents(name, {"range": {"price": {"gt": 1.2}}})) == ['["b"]']


def test_odd_names_are_accepted_and_searchable(opensearch, name, mirror):
    names = ["a", "a.b", "a%2Eb", ".", "..", "a.", ".a", "", " ", "\t ", "*", '"', "\0", "_doc"]
    names += ["_id", "_source", "_index", "_routing", "_version", "_seq_no", "_primary_term"]
    names += ["_field_names", "_ignored", "_doc_count", "_nested_path", "_data_stream_timestamp"]
    odd = dict.fromkeys(names, "x")
    assert mirror([TableStream().put({"pk": "a", **odd, "map": odd, "list": [odd]})]) == []
    (source,) = opensearch.documents(name, {"match": {"map.a%2Eb": "x"}}).values()
    assert len(source) - 3 == len(source["map"]) == len(source["list"][0]) == len(names)


def test_the_longest_keys_get_documents_of_their_own(opensearch, name, mirror):
    table = TableStream("pk", "sk")
    keys = [{"pk": "é" * 1023 + end, "sk": b"\xff" * 1024} for end in "abc"]
    keys += [{"pk": "x" * length, "sk": b"a"} for length in (501, 502)]
    ids = [document_id(table.put(each).keys.raw) for each in keys]
    assert len(ids[3]) == 512
    assert mirror(table.changes) == mirror([table.delete(keys[0])]) == []
    assert opensearch.documents(name).keys() == set(ids[1:])


@pytest.mark.parametrize("bad", ["Hunter2", {"hunter2": 7}, [1, "Hunter2"]])
def test_a_mapping_conflict_parks_only_its_item_and_says_why(opensearch, name, mirror, bad, capsys):
    table = TableStream()
    for number in range(10):
        table.put({"pk": f"k{number}", "stock": bad if number == 2 else number})
    assert mirror(table.changes) == ["k2"]
    assert len(opensearch.documents(name)) == 9
    said = "HTTP 400 mapper_parsing_exception: failed to parse field [stock]"
    assert said in capsys.readouterr().out


def test_a_first_change_may_be_a_delete(opensearch, name, mirror):
    table = TableStream()
    table.put({"pk": "a"})
    assert mirror([table.delete({"pk": "a"})]) == []
    assert opensearch.documents(name) == {}


def test_a_delete_from_a_missing_index_is_no_error(send, name):
    assert Index(send, name, {}).write([Entry("a", None)]) == {}


def test_a_request_over_the_servers_limit_is_halved(opensearch, send, name):
    table, statuses = TableStream(), []
    source = f'{{"text":"{"x" * (MAX_REQUEST_BYTES // 3)}"}}'

    def request(*arguments):
        status, body = send(*arguments)
        statuses.append(status)
        return status, body

    @each_batch
    def handler(batch):
        writes = [Write(change, Entry(change.item_id, source)) for change in batch]
        write_all(batch, writes, Index(request, name, {}).write, max_entries=4)

    deliver(handler, [table.put({"pk": pk}) for pk in "abcd"])
    assert statuses == [413, 200, 200]
    assert len(opensearch.documents(name)) == 4


def test_an_abandoned_request_neither_rewinds_nor_revives(opensearch, send, name, mirror):
    table, held = TableStream(), []

    def first_is_held(method, path, body):
        if method == "POST" and not held:
            held.append((method, path, body))
            raise TimeoutError
        return send(method, path, body)

    deliver(handler_for(first_is_held, name), [table.put({"pk": pk, "v": 1}) for pk in "ab"])
    mirror([table.put({"pk": "a", "v": 2}), table.delete({"pk": "b"})])
    assert send(*held[0])[0] == 200
    assert opensearch.documents(name) == documents_of(table)


def test_snapshots_and_live_changes_replace_each_other_whatever_their_numbers(
    opensearch, name, mirror
):
    def snapshot(change, sequence_number):
        data = {name: v for name, v in change.raw["dynamodb"].items() if name != "OldImage"}
        data["SequenceNumber"] = sequence_number
        return change.raw | {"dynamodb": data, ORIGIN_FIELD: Origin.BACKFILL}

    table = TableStream()
    scanned = [snapshot(table.put({"pk": pk, "v": 1}), "9" * 39 + pk) for pk in "12"]
    live = [table.put({"pk": "1", "v": 2}), table.delete({"pk": "2"})]
    reread = [snapshot(change, f"{n:021}") for n, change in enumerate(live)]
    for changes in (live, scanned, reread):
        assert mirror(changes) == []
    assert opensearch.documents(name) == {'["1"]': {"pk": "1", "v": 2}}
    mirror([table.put({"pk": "2", "v": 3})])
    assert opensearch.documents(name) == documents_of(table)


def test_a_write_block_is_waited_out(opensearch, send, name):
    opensearch.call("PUT", f"/{name}", {"settings": {"index.blocks.write": True}})
    table, answers = TableStream(), []

    def lifted_after_one_bulk(method, path, body):
        response = send(method, path, body)
        if method == "POST":
            answers.append(b"cluster_block_exception" in response[1])
            opensearch.call("PUT", f"/{name}/_settings", {"index.blocks.write": False})
        return response

    deliver(handler_for(lifted_after_one_bulk, name), [table.put({"pk": "a"})], retry_attempts=0)
    assert answers == [True, False]
    assert opensearch.documents(name) == documents_of(table)


def test_an_alias_with_documents_and_mappings_is_used_as_it_is(opensearch, name, mirror):
    mappings = {"properties": {"n": {"type": "keyword"}}}
    opensearch.call("PUT", f"/{name}-1", {"aliases": {name: {}}, "mappings": mappings})
    opensearch.call("PUT", f"/{name}/_doc/%5B%22a%22%5D", {"n": "old"})
    table = TableStream()
    assert mirror([table.put({"pk": "a", "n": 1}), table.put({"pk": "b", "n": "one"})]) == []
    assert opensearch.documents(f"{name}-1") == documents_of(table)


def test_mappings_shape_a_new_index(opensearch, name, mirror):
    mappings = {"properties": {"n": {"type": "long"}}}
    table = TableStream()
    changes = [table.put({"pk": pk, "n": 2**62 + n}) for n, pk in enumerate("ab")]
    assert mirror(changes, mappings=mappings) == []
    assert list(opensearch.documents(name, {"term": {"n": 2**62 + 1}})) == ['["b"]']


def test_bad_mappings_are_explained(mirror, capsys):
    mappings = {"properties": {"n": {"type": "txet"}}}
    assert mirror([TableStream().put({"pk": "a"})], mappings=mappings) == ["a"]
    assert "No handler for type [txet]" in capsys.readouterr().out


def test_the_index_equals_the_table_after_every_kind_of_fault(opensearch, send, name):
    table = run_with_faults(send, name, seed=4, batch_size=100)
    assert opensearch.documents(name) == documents_of(table)
