import itertools

import pytest
from boto3.dynamodb.conditions import Attr

from lambda_handlers.search_index.index import RECHECK_SECONDS
from lambda_handlers.search_index.mirror import MAX_BYTES, USUAL_ENTRIES
from stream_constructs.runtime.failures import name_of
from stream_constructs.testing import SimulatedClock, TableStream, deliver
from tests.recipes.search_index.sinks import (
    FakeOpenSearch,
    answer,
    documents_of,
    failed,
    handler_for,
    run_with_faults,
)


def table_of(count, **attributes):
    table = TableStream()
    for number in range(count):
        table.put({"pk": f"k{number}", **attributes})
    return table


def parked(delivery):
    return [change.keys["pk"] for change in delivery.dead_letters]


def test_an_item_is_written_once_as_its_last_change_left_it():
    table, server = table_of(2, v=1), FakeOpenSearch()
    table.put({"pk": "k0", "w": 2})
    table.expire({"pk": "k1"})
    assert parked(deliver(handler_for(server), table.changes)) == []
    assert server.documents == {'["k0"]': {"pk": "k0", "w": 2}}
    assert server.bulks == [['["k0"]', '["k1"]']]


def test_of_a_429_and_a_400_in_one_response_the_first_is_retried_and_the_second_parked():
    busy = [failed(429, "rejected_execution_exception")] * 2

    def refuse(id, source):
        if id == '["k1"]' and busy:
            return busy.pop()
        return failed(400, "mapper_parsing_exception") if id == '["k2"]' else None

    server = FakeOpenSearch(refuse)
    delivery = deliver(handler_for(server), table_of(10).changes)
    assert server.bulks[1:3] == [['["k1"]'], ['["k1"]']]
    assert parked(delivery) == ["k2"]
    assert len(server.documents) == 9


def test_many_conflicts_in_a_full_batch_park_no_healthy_item():
    server = FakeOpenSearch(lambda id, _: failed(400, "bad") if id.endswith('77"]') else None)
    delivery = deliver(handler_for(server), table_of(1000).changes, batch_size=1000)
    assert parked(delivery) == [f"k{number}" for number in range(77, 1000, 100)]
    assert len(server.documents) == 990


def test_when_an_items_last_change_is_refused_its_earlier_one_still_lands():
    table = table_of(2, v=1)
    bad = table.put({"pk": "k0", "v": "bad"})
    server = FakeOpenSearch(lambda _, source: failed(400, "bad") if source["v"] == "bad" else None)
    delivery = deliver(handler_for(server), table.changes)
    assert [c.sequence_number for c in delivery.dead_letters] == [bad.sequence_number]
    assert server.documents['["k0"]']["v"] == 1


def test_requests_stay_within_the_limits():
    many, large = FakeOpenSearch(), FakeOpenSearch()
    deliver(handler_for(many), table_of(USUAL_ENTRIES + 1).changes, batch_size=1000)
    deliver(handler_for(large), table_of(4, text="x" * (MAX_BYTES // 3)).changes)
    assert sorted(map(len, many.bulks)) == [1, USUAL_ENTRIES]
    assert list(map(len, large.bulks)) == [2, 2]


def test_a_413_halves_the_request_and_parks_only_what_never_fits():
    table, server = table_of(9, text="x" * 300), FakeOpenSearch()
    table.put({"pk": "huge", "text": "x" * 2000})
    table.put({"pk": "last"})
    handler = handler_for(lambda m, p, body: (413, b"") if len(body) > 1000 else server(m, p, body))
    assert parked(deliver(handler, table.changes)) == ["huge"]
    assert len(server.documents) == 10


def every_entry(result):
    return lambda count: answer(200, {"errors": True, "items": [{"index": result}] * count})


@pytest.mark.parametrize(
    ("response", "logged"),
    [
        ((502, b"<html>Bad Gateway</html>"), "HTTP 502"),
        ((429, b"Too Many Requests /_bulk"), "HTTP 429"),
        (answer(503, {"error": "unavailable"}), "HTTP 503"),
        (answer(403, {"Message": "not authorized"}), "check the access policies"),
        (answer(403, failed(403, "security_exception")), "security_exception: (check"),
        (every_entry(failed(403, "cluster_block_exception")), 'cluster_block_exception"'),
        (every_entry(failed(400, "index_closed_exception")), "index_closed_exception"),
        (every_entry(failed(404, "index_not_found_exception")), "index_not_found_exception"),
        (every_entry(failed(503, "unavailable_shards_exception")), "unavailable_shards"),
        ((200, b"<html>"), "answered for 0 of 1 entries"),
        (answer(200, {"items": [{"index": {"status": 201}}] * 4}), "answered for 4 of 1 entries"),
    ],
)
def test_an_outage_of_twenty_minutes_parks_nothing(response, logged, capsys):
    table, server, clock = table_of(3), FakeOpenSearch(), SimulatedClock()
    ends = clock.time() + 1200

    def request(method, path, body):
        if method != "POST" or clock.time() >= ends:
            return server(method, path, body)
        return response(body.count(b'"_id"')) if callable(response) else response

    delivery = deliver(handler_for(request), table.changes, clock=clock)
    assert parked(delivery) == []
    assert server.documents == documents_of(table)
    assert logged in capsys.readouterr().out


def test_a_delete_succeeds_even_if_the_index_is_gone():
    table = table_of(1)
    server = FakeOpenSearch(lambda *_: failed(404, "index_not_found_exception"))
    delivery = deliver(handler_for(server), [table.delete({"pk": "k0"})])
    assert (len(delivery.delivered), len(server.bulks)) == (1, 1)


@pytest.mark.parametrize("whole_request", [False, True])
def test_the_reason_goes_to_the_letter_and_only_the_type_to_the_log(whole_request):
    reason = "failed to parse field [guests.zoe@example] of type [long]: {ZOE=41.0}"
    refused = failed(400, "mapper_parsing_exception", reason)
    server = FakeOpenSearch(lambda *_: refused)

    def request(method, path, body):
        whole = whole_request and method == "POST"
        return answer(400, refused) if whole else server(method, path, body)

    delivery = deliver(handler_for(request), table_of(1, guests={"zoe@example": 41}).changes)
    (letter,) = delivery.failure_records
    assert letter["streamConstructsCause"].endswith(reason)
    assert name_of(delivery.errors[-1]) == "Rejected: HTTP 400 mapper_parsing_exception"


def test_a_write_from_a_slower_clock_is_sent_again_until_it_lands():
    table, server = table_of(1, v=1), FakeOpenSearch()
    deliver(handler_for(server, now=lambda: 1003), table.changes)
    slower = handler_for(server, now=itertools.count(995).__next__)
    deliver(slower, [table.put({"pk": "k0", "v": 2})])
    assert server.documents == documents_of(table)
    assert len(server.bulks) > 2


def test_the_users_mappings_win_over_the_defaults():
    server, template = FakeOpenSearch(), {"mine": {"match": "n_*", "mapping": {"type": "long"}}}
    mappings = {"date_detection": True, "dynamic_templates": [template]}
    deliver(handler_for(server, mappings=mappings), table_of(1).changes)
    created = server.definition["mappings"]
    assert created["date_detection"] is True
    assert created["dynamic_templates"][0] == template
    assert len(created["dynamic_templates"]) == 3


def test_an_index_that_was_deleted_is_created_again_without_a_check_on_every_batch():
    server, ahead = FakeOpenSearch(), [0]
    ticks = itertools.count()
    handler = handler_for(server, now=lambda: next(ticks) + ahead[0])
    deliver(handler, table_of(1).changes)
    server.definition = None
    deliver(handler, table_of(1).changes)
    assert server.definition is None
    ahead[0] = RECHECK_SECONDS * 10**9
    deliver(handler, table_of(1).changes)
    assert server.definition


@pytest.mark.parametrize(
    ("status", "type", "logged"),
    [
        (400, "resource_already_exists_exception", None),
        (400, "mapper_parsing_exception", "cannot create the index: No handler for type [txet]"),
        (403, "security_exception", "HTTP 403 security_exception"),
    ],
)
def test_nothing_is_written_unless_the_index_exists(status, type, logged, capsys):
    server = FakeOpenSearch()
    refused = answer(status, failed(status, type, "No handler for type [txet]"))
    handler = handler_for(lambda m, p, body: refused if m == "PUT" else server(m, p, body))
    delivery = deliver(handler, table_of(1).changes)
    assert (len(server.documents), parked(delivery)) == ((0, ["k0"]) if logged else (1, []))
    assert not logged or logged in capsys.readouterr().out


def test_a_stream_without_new_images_parks_the_change_and_deletes_nothing(capsys):
    server = FakeOpenSearch()
    change = TableStream(view_type="KEYS_ONLY").put({"pk": "a"})
    assert parked(deliver(handler_for(server), [change])) == ["a"]
    assert server.bulks == []
    assert "has no new image; give the table's stream" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("seed", "batch_size", "keys"), [(1, 20, None), (2, 100, None), (3, 1000, 2000)]
)
def test_the_index_equals_the_table_after_every_kind_of_fault(seed, batch_size, keys):
    server = FakeOpenSearch()
    table = run_with_faults(server, "items", seed, batch_size=batch_size, keys=keys)
    assert server.documents == documents_of(table)


def test_an_item_that_stops_matching_leaves_and_one_that_never_did_costs_nothing():
    table, server = TableStream(), FakeOpenSearch()
    for pk, listed in [("a", True), ("b", True), ("c", False), ("a", False)]:
        table.put({"pk": pk, "listed": listed})
    deliver(handler_for(server, where=Attr("listed").eq(True)), table.changes, batch_size=1)
    assert list(server.documents) == ['["b"]']
    assert server.bulks == [['["a"]'], ['["b"]'], ['["a"]']]


def test_a_huge_batch_of_small_items_takes_one_round_of_requests():
    server = FakeOpenSearch()
    deliver(handler_for(server), table_of(2400).changes, batch_size=2400)
    assert list(map(len, server.bulks)) == [300] * 8
