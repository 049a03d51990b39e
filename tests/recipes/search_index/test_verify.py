"""`verify` against a real OpenSearch."""

import json
import uuid
from decimal import Decimal
from urllib.parse import quote

import pytest

from lambda_handlers.search_index import reader
from lambda_handlers.search_index.reader import IndexReader
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs.verify import open_sink
from tests.operations.running import backfill, drift, repair
from tests.recipes.search_index.sinks import documents_of, handler_for

pytestmark = pytest.mark.servers


@pytest.fixture
def name():
    return f"items-{uuid.uuid4()}"


@pytest.fixture
def indexed(new_world, opensearch, name):
    """Makes a world whose consumer keeps the index."""

    def request(method, path, body):
        if path.endswith("/_search"):  # rather than wait for the index's own refresh
            opensearch.request("POST", f"/{name}/_refresh")
        return opensearch.request(method, path, body)

    def make(keys=None, **options):
        world = new_world(keys=keys)
        writer = handler_for(request, name, **options)
        world.mirror_through(IndexReader(request, name).serving(writer))
        return world

    return make


@pytest.fixture
def edit(opensearch, name):
    """Stores a document behind the consumer's back, or with `None` deletes it."""

    def edit(id, document):
        path = f"/{name}/_doc/{quote(id, safe='')}"
        opensearch.call("PUT" if document else "DELETE", path, document)

    return edit


def test_it_finds_and_repairs_each_kind_of_drift(indexed, edit, opensearch, name):
    world = indexed()
    world.fill(150)
    backfill(world.operator())
    assert drift(world.operator()) == []
    edit('["item-1"]', None)
    edit('["item-2"]', {"pk": "item-2", "v": 2})
    edit('["item-3"]', {"v": 1.0, "pk": "item-3"})  # still equal
    world.source.delete({"pk": "item-4"})
    world.skip_stream()

    found = drift(world.operator())

    assert found == [("different", "item-2"), ("extra", "item-4"), ("missing", "item-1")]
    repair(world.operator())
    assert opensearch.documents(name) == documents_of(world.source)


@pytest.mark.parametrize("created", [False, True])
def test_before_the_first_write_everything_is_missing(indexed, opensearch, name, created):
    if created:
        opensearch.call("PUT", f"/{name}")
    world = indexed()
    world.fill(2)
    assert drift(world.operator()) == [("missing", "item-0"), ("missing", "item-1")]


def test_every_type_of_value_and_name_compares_equal(indexed):
    world = indexed()
    numbers = {"a": Decimal("9" * 38), "b": Decimal("1." + "1" * 37 + "E-130"), "c": 10**38}
    odd = {"a.b": {"": None, "_id": [True]}, "_id": b"\xff", "s": {"b", "a"}, "t": '\0"\U0001f600'}
    world.source.put({"pk": "a", "numbers": numbers, "odd": odd, "_id": "x"})
    world.catch_up()
    assert world.parked() == []
    assert drift(world.operator()) == []


@pytest.mark.parametrize(
    ("kind", "value"),
    [("S", 'é\0"*'), ("S", "é" * 500), ("B", b"\xff\0"), ("B", b"\xff" * 900)]
    + [("N", Decimal(text)) for text in ("0." + "1" * 38, "-1E+100", "0")],
)
def test_a_missed_delete_is_found_whatever_the_key(indexed, opensearch, name, kind, value):
    world = indexed({"z.key": kind, "_id": "S"})
    world.source.put(keys := {"z.key": value, "_id": "x"})
    world.catch_up()
    world.source.delete(keys)
    world.skip_stream()

    assert drift(world.operator()) == [("extra", value, "x")]
    repair(world.operator())
    assert opensearch.documents(name) == {}


def test_only_what_is_provably_ours_is_extra(indexed, edit):
    world = indexed()
    edit('["ours"]', {"pk": "ours"})
    edit('["other-key"]', {"sku": "other-key"})
    edit('["two","keys"]', {"pk": "two", "sk": "keys"})
    edit("[7]", {"pk": 7})
    edit("[", {"pk": "bracket"})
    edit("by-hand", {"pk": "by-hand"})
    assert drift(world.operator()) == [("extra", "ours")]


@pytest.mark.parametrize(("segments", "limit"), [(1, 1000), (1, 2), (3, 7), (5, 1)])
def test_the_segments_of_a_scan_give_each_document_once(
    indexed, monkeypatch, edit, segments, limit
):
    monkeypatch.setattr(reader, "BLOCK", 4)
    world = indexed(settings={"number_of_shards": 3})
    world.fill(60)
    backfill(world.operator())
    for _ in range(20):  # which leaves blocks with no document
        edit('["item-0"]', {"pk": "item-0"})
    sink, found = open_sink(world.operator()), []
    assert sink.count_segments() > 5

    for segment in range(segments):
        start = None
        while True:
            page = sink.scan(segment, segments, start, limit)
            found += [each.keys["pk"]["S"] for each in page.entries]
            if not (start := page.next):
                break

    assert sorted(found) == sorted(f"item-{n}" for n in range(60))


def test_an_index_that_trims_documents_is_checked_for_presence(indexed, edit):
    world = indexed(mappings={"_source": {"excludes": ["v"]}})
    world.fill(3)
    backfill(world.operator())
    edit('["item-1"]', None)
    edit('["gone"]', {"pk": "gone"})
    assert drift(world.operator()) == [("extra", "gone"), ("missing", "item-1")]
    assert "content is not compared" in open_sink(world.operator()).caveat


def test_an_index_that_rebuilds_documents_shows_no_false_drift(indexed, edit):
    fields = {name: {"type": "keyword"} for name in ("pk", "tags")}
    world = indexed(settings={"derived_source.enabled": True}, mappings={"properties": fields})
    world.source.put({"pk": "a", "tags": ["z", "b", "z"]})
    world.catch_up()
    edit('["gone"]', {"pk": "gone"})
    assert drift(world.operator()) == [("extra", "gone")]


@pytest.mark.parametrize(("kind", "is_rounded"), [("knn_vector", True), ("float", False)])
def test_the_setting_that_derives_vectors_counts_only_if_there_are_some(kind, is_rounded):
    index = {
        "mappings": {"properties": {"v": {"type": kind}}},
        "settings": {"index": {"knn.derived_source": {"enabled": "true"}}},
    }

    def request(method, path, body):
        return 200, json.dumps({} if body else {"items": index}).encode()

    assert bool(IndexReader(request, "items").layout().caveat) is is_rounded


def test_an_alias_is_followed_unless_it_leads_to_several_indexes(indexed, opensearch, name):
    opensearch.call("PUT", f"/{name}-1", {"aliases": {name: {"is_write_index": True}}})
    world = indexed()
    world.fill(2)
    backfill(world.operator())
    assert drift(world.operator()) == []
    opensearch.call("PUT", f"/{name}-2", {"aliases": {name: {}}})
    with pytest.raises(OperationError, match="several indexes"):
        drift(world.operator())


def test_denied_access_is_told_at_once(new_world):
    world, denied = new_world(), json.dumps({"error": {"type": "security_exception"}}).encode()
    world.mirror_through(IndexReader(lambda *_: (403, denied), "items").serving(None))
    with pytest.raises(OperationError, match=r"403 security_exception.*role mapping"):
        drift(world.operator())
    assert len(world.events) == 1
