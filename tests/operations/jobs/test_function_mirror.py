"""`verify` on a store that only the recipe's function can read."""

import io
import json
import time
import weakref
from types import SimpleNamespace

import pytest
from boto3.dynamodb.conditions import Attr

from stream_constructs import LagMetric, MirrorLayout, MirrorPage, MirrorReader, Selection
from stream_constructs.cdk.where import to_condition
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs.verify import check_verify, open_sink
from stream_constructs.protocol.records import MAX_EVENT_BYTES
from stream_constructs.runtime import TransientError, each_batch
from stream_constructs.runtime.errors import TimedOut
from stream_constructs.runtime.surroundings import Surroundings
from tests.operations.running import backfill, drift, repair, verify


class Store(MirrorReader):
    def __init__(self, selection=None):
        self.entries, self.failures = {}, []
        self.selection = selection or Selection()
        self.handler = self.serving(each_batch(self._write))

    def _write(self, batch):
        for change, _, item in self.selection.last_states(batch):
            self.entries.pop(change.keys["pk"], None)
            if item:
                self.entries[item["pk"]] = item.to_dict()

    def layout(self):
        return MirrorLayout(segments=3)

    def expected(self, items):
        return [item.to_dict() for item in items]

    def read(self, keys):
        if self.failures:
            raise self.failures.pop()
        return [self.entries.get(each["pk"]) for each in keys]

    def scan(self, scan):
        ours = [pk for pk in self.entries if len(str(pk)) % scan.segments == scan.segment]
        page = sorted((pk for pk in ours if str(pk) > (scan.start or "")), key=str)[: scan.limit]
        keys = [scan.keys_from({"pk": pk}) for pk in page]
        return MirrorPage(keys, str(page[-1]) if page else None)


@pytest.fixture
def store(world):
    store = Store()
    world.mirror_through(store.handler)
    world.fill()
    backfill(world.operator())
    return store


def test_it_finds_and_repairs_each_kind_of_drift(world, store):
    del store.entries["item-1"]
    store.entries["item-2"]["v"] = True
    store.entries["item-3"] = {"v": 1.0, "pk": "item-3"}  # still equal
    store.entries["stray"] = {}

    found = drift(world.operator())

    assert found == [("different", "item-2"), ("extra", "stray"), ("missing", "item-1")]
    assert repair(world.operator()).sent == 3
    assert drift(world.operator()) == []
    assert len(store.entries) == 200


def test_what_cannot_be_an_item_of_the_table_is_not_ours(world, store):
    store.entries |= {7: {}, "x" * 3000: {}}
    assert drift(world.operator()) == []


def test_what_the_filters_pass_over_is_not_ours(new_world):
    pattern = json.dumps({"dynamodb": {"Keys": {"pk": {"S": [{"prefix": "our-"}]}}}})
    world, store = new_world(FilterCriteria={"Filters": [{"Pattern": pattern}]}), Store()
    world.mirror_through(store.handler)
    world.fill(3)
    store.entries |= {"our-gone": {}, "their-own": {}}
    assert drift(world.operator()) == [("extra", "our-gone")]


def test_the_selection_decides_what_is_due_and_hides_the_rest_from_the_function(world, store):
    world.source.put({"pk": "item-5", "v": 2, "card": "4111"})
    world.skip_stream()
    store.selection = Selection(where=to_condition(Attr("v").eq(2)), omit=["card"])
    world.mirror_through(store.handler, selection=store.selection)
    world.events.clear()

    tally = verify(world.operator()).tally

    assert (tally.missing, tally.extra, tally.different) == (0, 199, 1)
    assert "4111" not in json.dumps(world.events)
    repair(world.operator())
    assert store.entries == {"item-5": {"pk": "item-5", "v": 2}}


@pytest.mark.parametrize("question", ["read", "expected"])
def test_no_content_leaves_the_function(store, question):
    store.entries["a"] = {"pk": "a", "secret": "hunter2"}
    items = [{"pk": {"S": "a"}, "secret": {"S": "hunter2"}}]
    reply = store.handler({"streamConstructs": {"mirror": {question: items}}}, None)
    (digest,) = reply["mirror"]["answer"]
    assert len(bytes.fromhex(digest)) == 32


def test_large_items_and_keys_stay_within_lambdas_payloads(world):
    store, sizes = Store(), []

    def measured(event, context):
        reply = store.handler(event, context)
        sizes.extend(len(json.dumps(each, separators=(",", ":"))) for each in (event, reply))
        return reply

    world.mirror_through(measured)
    sink = open_sink(world.operator())
    assert len(sink.expected([{"pk": {"S": "\1" * 300_000}}] * 8)) == 8
    store.entries = {f"{n:04}" + "\1" * 2000: {} for n in range(1000)}
    assert 0 < len(sink.scan(2004 % 3, 3, None, 4000).entries) < 1000
    assert max(sizes) <= MAX_EVENT_BYTES


def test_an_outage_of_the_store_is_waited_out_and_slows_the_job(world, store):
    store.failures, throttles = [TransientError("waking")] * 5, []
    sink = open_sink(world.operator(), on_throttle=lambda: throttles.append(1))
    assert sink.read([{"pk": {"S": "item-1"}}]) != [None]
    assert len(throttles) == 5


@pytest.mark.parametrize("error", [TransientError("down"), PermissionError("down")])
def test_a_store_that_cannot_be_read_is_an_error_and_not_drift(world, store, error):
    store.failures = [error] * 100
    told = rf"cannot be read: {type(error).__name__} at test_function_mirror.py:\d+ in read$"
    with pytest.raises(OperationError, match=told):
        verify(world.operator())


@pytest.mark.parametrize("allowed", [False, True])
def test_a_message_leaves_the_function_only_if_messages_may_be_logged(store, allowed):
    store.read = lambda keys: [int("hunter2")]
    context = SimpleNamespace(
        surroundings=Surroundings(log_messages=allowed), get_remaining_time_in_millis=lambda: 60_000
    )
    reply = store.handler({"streamConstructs": {"mirror": {"read": [{}]}}}, context)
    assert ("hunter2" in reply["mirror"]["cause"]) is allowed


def test_a_slow_reader_answers_before_lambda_ends_it(store):
    store.read = lambda keys: time.sleep(30)
    context = SimpleNamespace(get_remaining_time_in_millis=lambda: 50)
    reply = store.handler({"streamConstructs": {"mirror": {"read": [{}]}}}, context)
    assert reply["mirror"]["too_much"]


@pytest.mark.parametrize("method", ["read", "scan"])
@pytest.mark.parametrize("most", [20, 0])
def test_questions_shrink_until_the_function_has_time_for_them(world, store, method, most):
    real = getattr(store, method)

    def slow(question):
        if (question.limit if method == "scan" else len(question)) > most:
            raise TimedOut
        return real(question)

    setattr(store, method, slow)
    del store.entries["item-150"]
    sink, keys = open_sink(world.operator()), [{"pk": {"S": f"item-{n}"}} for n in range(200)]

    def ask():
        return sink.scan(2, 3, None, 1000), sink.read(keys)

    if most:
        page, entries = ask()
        assert page.entries
        assert [n for n, held in enumerate(entries) if not held] == [150]
    else:
        with pytest.raises(OperationError, match="ran out of time"):
            ask()


def test_questions_shrink_until_the_function_has_memory_for_them(world, store):
    consumer = world.operator()
    real = consumer.aws.invoker()

    def invoke(**request):
        if request["Payload"].count("item-") < 3:
            return real.invoke(**request)
        died = {"errorType": "Runtime.OutOfMemory", "errorMessage": "signal: killed"}
        return {"FunctionError": "Unhandled", "Payload": io.StringIO(json.dumps(died))}

    consumer.aws.invoker = lambda: SimpleNamespace(invoke=invoke)
    entries = open_sink(consumer).read([{"pk": {"S": f"item-{n}"}} for n in range(9)])
    assert [bool(each) for each in entries] == [True] * 9


def test_entries_that_are_yielded_are_not_kept(world, store):
    class Entry(dict):
        pass

    alive, counts = weakref.WeakValueDictionary(), []

    def read(keys):
        for n, _ in enumerate(keys):
            yield alive.setdefault(n, Entry())
            counts.append(len(alive))

    store.read = read
    open_sink(world.operator()).read([{"pk": {"S": "a"}}] * 10)
    assert max(counts) <= 1


def test_a_paused_relay_is_not_taken_for_drift(world, store):
    consumer = world.operator()
    consumer.relay = SimpleNamespace(name="Shop/Relay", mapping={"State": "Disabled"})
    with pytest.raises(OperationError, match="Shop/Relay is disabled"):
        check_verify(consumer, None)
    check_verify(consumer, 0)


def test_a_reader_that_loses_count_is_an_error(world, store):
    store.read = lambda keys: []
    with pytest.raises(OperationError, match="gave 0 entries for"):
        verify(world.operator())


def test_a_handler_that_is_not_wrapped_is_named_and_gets_no_change(world, seen):
    world.mirror_through(world.handler)
    world.fill(1)
    with pytest.raises(OperationError, match=r"wrap the handler in MirrorReader\.serving"):
        verify(world.operator())
    assert seen == []


def test_the_wait_covers_the_backlogs_on_the_way_to_the_store(world):
    metrics = [LagMetric(namespace="N", name=name, dimensions={"D": "d"}) for name in "abc"]
    world.mirror_through(None, lag_seconds=90, lag_metrics=metrics)

    def get_metric_data(*, MetricDataQueries, **_):  # noqa: N803
        name = MetricDataQueries[0]["MetricStat"]["Metric"]["MetricName"]
        return {"MetricDataResults": [{"Values": {"a": [5, 600], "b": [], "c": [30]}[name]}]}

    consumer = world.operator()
    consumer.aws.client = lambda service: SimpleNamespace(get_metric_data=get_metric_data)
    assert open_sink(consumer).lag_seconds() == 720
