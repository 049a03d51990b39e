from decimal import Decimal

import pytest

from stream_constructs.runtime.change import ORIGIN_FIELD
from stream_constructs.testing import TableStream, deliver
from tests.recipes.fan_out.targets import BUS, FIFO, STANDARD, Target

DIGITS_38 = "1234567890123456789012345678901234567" + "8"


def publish(arn, *items, **settings):
    table, target = TableStream(), Target(arn)
    delivery = deliver(target.handler(**settings), [table.put(item) for item in items])
    assert delivery.dead_letters == []
    return target


def filterable(entry):
    attributes = entry["MessageAttributes"].items()
    return {name: (a["DataType"], a["StringValue"]) for name, a in attributes}


@pytest.mark.parametrize("arn", [STANDARD, FIFO, BUS])
def test_a_change_is_published_as_plain_json(arn):
    table, target = TableStream(), Target(arn)
    table.put({"pk": "a", "status": "NEW", "n": 1})
    change = table.update({"pk": "a", "status": "PAID"})
    deliver(target.handler(attributes=["status", "absent"]), [change])
    (message,) = target.messages
    assert len(message.pop("id")) == 64
    assert message == {
        "kind": "MODIFY",
        "keys": {"pk": "a"},
        "old": {"pk": "a", "status": "NEW", "n": 1},
        "new": {"pk": "a", "status": "PAID", "n": 1},
        "changed": ["status"],
        "attributes": {"status": "PAID"},
        "table": "Orders",
        "origin": "live",
        "sequence_number": change.sequence_number,
        "created_at": change.created_at,
        "expired": False,
        "truncated": False,
    }


def test_both_images_are_whole_when_attributes_come_go_and_change():
    old = {"pk": "a", "same": {"x": [1]}, "gone": 1, "other": {"x": [1]}, "flag": True}
    new = {"pk": "a", "same": {"x": [1]}, "come": 1, "other": {"x": [2]}, "flag": 1}
    message = publish(STANDARD, old, new).messages[1]
    assert (message["old"], message["new"]) == (old, new)
    assert message["old"]["flag"] is True
    assert message["changed"] == ["come", "flag", "gone", "other"]


def test_no_digit_or_byte_is_lost():
    numbers = {"tenth": Decimal("0.1"), "long": Decimal(f"0.{DIGITS_38}"), "big": 10**38}
    target = publish(STANDARD, {"pk": "a", **numbers, "tags": {"y", "x"}, "blob": b"\0\xff"})
    assert target.messages[0]["new"] == {"pk": "a", **numbers, "tags": ["x", "y"], "blob": "AP8="}


@pytest.mark.parametrize(
    ("number", "published"),
    [
        (2**63 - 1, 2**63 - 1),
        (-(2**63), -(2**63)),
        (2**63, str(2**63)),
        (-(2**63) - 1, str(-(2**63) - 1)),
        (Decimal("1E+38"), "1" + "0" * 38),
        (Decimal("1E+3"), 1000),
        (Decimal("19.990"), Decimal("19.99")),
        (Decimal(f"0.{DIGITS_38}"), f"0.{DIGITS_38}"),
    ],
)
def test_a_bus_gets_a_number_that_it_cannot_hold_as_a_string(number, published):
    (message,) = publish(BUS, {"pk": number, "deep": [{"set": {number}}]}).messages
    assert message["new"] == {"pk": published, "deep": [{"set": [published]}]}


def test_an_expiry_can_be_filtered_by_what_the_item_held():
    table, target = TableStream(), Target(STANDARD)
    table.put({"pk": "a", "kind": "cart"})
    deliver(target.handler(attributes=["kind"]), [table.expire({"pk": "a"})])
    assert filterable(target.entries[0]) == {
        "kind": ("String", "REMOVE"),
        "origin": ("String", "live"),
        "table": ("String", "Orders"),
        "expired": ("String", "true"),
        "truncated": ("String", "false"),
        "changed": ("String.Array", '["kind","pk"]'),
        "item_kind": ("String", "cart"),
    }


@pytest.mark.parametrize(
    ("value", "attribute"),
    [
        ("Zürich", ("String", "Zürich")),
        ("ok 👍", ("String.Array", r'["ok \ud83d\udc4d"]')),
        ({"𠮷"}, ("String.Array", r'["\ud842\udfb7"]')),
        ("", ("String.Array", '[""]')),
        ('a "b"\0', ("String.Array", r'["a \"b\"\u0000"]')),
        (False, ("String", "false")),
        (0, ("Number", "0")),
        (Decimal("1.50E+3"), ("Number", "1500")),
        (Decimal("1E-130"), ("String", f"0.{'0' * 129}1")),
        ({"b", "a"}, ("String.Array", '["a","b"]')),
        ([1, "a"], ("String.Array", '[1,"a"]')),
        ([], None),
        ([["nested"]], None),
        ({"a": 1}, None),
        (b"x", None),
        (None, None),
    ],
)
def test_a_value_becomes_a_message_attribute_that_sns_accepts(value, attribute):
    target = publish(STANDARD, {"pk": "a", "v": value}, attributes=["v"])
    assert filterable(target.entries[0]).get("item_v") == attribute


@pytest.mark.parametrize(("arn", "text"), [(FIFO, "x" * 350_000), (BUS, "é" * 190_000)], ids=len)
def test_a_change_that_is_too_big_goes_as_keys_and_a_flag(arn, text):
    items = {"pk": "big", "status": "PAID", "text": text}, {"pk": "next"}
    by_key = {m["keys"]["pk"]: m for m in publish(arn, *items, attributes=["status"]).messages}
    assert (by_key["big"]["truncated"], by_key["big"]["new"]) == (True, None)
    assert by_key["big"]["attributes"] == {"status": "PAID"}
    assert by_key["big"]["changed"] == ["pk", "status", "text"]
    assert not by_key["next"]["truncated"]


def test_a_filter_attribute_that_is_itself_too_big_is_left_out():
    target = publish(STANDARD, {"pk": "a", "text": "x" * 350_000}, attributes=["text"])
    assert target.messages[0]["attributes"] is None
    assert filterable(target.entries[0])["truncated"] == ("String", "true")


def test_a_message_is_whole_up_to_the_last_byte_that_fits():
    def sent(length):
        target = publish(STANDARD, {"pk": "a", "t": "x" * length, "c": "é"}, attributes=["c"])
        return target.messages[0]["truncated"], target._check_for_sns(target.entries[0])

    room = 262_144 - sent(0)[1]
    assert sent(room) == (False, 262_144)
    assert sent(room + 1)[0]


def test_large_messages_share_a_request_only_within_its_limit():
    target = publish(STANDARD, *({"pk": str(n), "text": "x" * 100_000} for n in range(6)))
    assert [message["truncated"] for message in target.messages] == [False] * 6
    assert target.requests == 3


@pytest.mark.parametrize("view_type", ["KEYS_ONLY", "NEW_IMAGE", "OLD_IMAGE"])
def test_what_changed_is_unknown_without_both_images(view_type):
    table, target = TableStream(view_type=view_type), Target(STANDARD)
    table.put({"pk": "a", "n": 1})
    deliver(target.handler(attributes=["pk"]), [table.put({"pk": "a", "n": 2})])
    assert target.messages[0]["changed"] is None
    assert target.messages[0]["attributes"] == {"pk": "a"}


def test_a_snapshot_says_so_and_has_no_sequence_number():
    target = Target(STANDARD)
    deliver(target.handler(), [TableStream().put({"pk": "a"}).raw | {ORIGIN_FIELD: "backfill"}])
    assert [(m["origin"], m["sequence_number"]) for m in target.messages] == [("backfill", None)]


def test_copies_of_a_change_from_kinesis_share_an_id_and_claim_no_order():
    table, target = TableStream(), Target(BUS)
    table.put({"pk": "a", "n": 1})
    table.put({"pk": "a", "n": 2})
    first, second = table.kinesis_records()
    copy = first | {"kinesis": first["kinesis"] | {"sequenceNumber": "9" * 56}}
    deliver(target.handler(via_kinesis=True), [first, second, copy])
    ids = [message["id"] for message in target.messages]
    assert ids[0] == ids[2] != ids[1]
    assert {message["sequence_number"] for message in target.messages} == {None}


def test_a_fifo_topic_that_synthesis_could_not_see_refuses_kinesis():
    with pytest.raises(ValueError, match="is a FIFO topic, and kinesis_stream may reorder"):
        Target(FIFO).handler(via_kinesis=True)
