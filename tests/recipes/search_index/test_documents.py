import itertools
from decimal import Decimal

import pytest

from lambda_handlers.search_index.documents import document, document_id
from stream_constructs.protocol.selection import Selection
from stream_constructs.runtime import Image
from stream_constructs.testing import TableStream
from tests.recipes.search_index.sinks import exact


def id_of(pk, sk):
    return document_id(TableStream("pk", "sk").put({"pk": pk, "sk": sk}).keys.raw)


def source_of(item, attributes=None):
    change = TableStream().put({"pk": "a", **item})
    return exact(document(Image(Selection(keep=attributes).copy_of(change.new.raw, change.keys))))


def test_an_id_is_the_keys_as_json():
    assert id_of("a", Decimal("1.50")) == '["a",1.5]'


def test_keys_that_hold_separators_or_are_long_get_distinct_ids_within_the_limit():
    texts = ["a", "a#", "#a", 'a","', '","a', "a\\", "\n", "é" * 500, "é" * 499 + "e"]
    texts += ["x" * length for length in (250, 252, 253, 254, 1024)]
    ids = [id_of(pk, sk) for pk, sk in itertools.product(texts, repeat=2)]
    assert len(set(ids)) == len(ids)
    assert max(len(id.encode()) for id in ids) == 512


def test_a_key_that_spells_another_items_digest_does_not_collide():
    digest = document_id({"pk": {"S": "x" * 2048}})
    assert document_id({"pk": {"S": digest}}) != digest


def test_values_keep_every_digit_and_byte():
    big, tiny = Decimal("9" * 38), Decimal("1." + "1" * 37 + "E-130")
    item = {
        "big": big,
        "tiny": tiny,
        "set": {2, 1},
        "blobs": {b"\xff"},
        "map": {"b": [b"\0", None]},
    }
    assert source_of(item) == {
        "pk": "a",
        "big": big,
        "tiny": tiny,
        "set": [1, 2],
        "blobs": ["/w=="],
        "map": {"b": ["AA==", None]},
    }


def test_chosen_attributes_come_with_the_keys():
    assert source_of({"x": 1, "y": 2}, ["x", "absent", "pk"]) == {"pk": "a", "x": 1}
    assert source_of({"x": 1}, []) == {"pk": "a"}


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("a.b", "a%2Eb"),
        ("_id", "%5Fid"),
        ("", "%00"),
        ("  ", "%20 "),
        ("a%2Eb", "a%252Eb"),
        ("100%", "100%"),
        ("__typename", "__typename"),
        ("größe in cm", "größe in cm"),
    ],
)
def test_only_names_that_opensearch_would_misread_are_encoded(name, field):
    assert source_of({name: 1}) == {"pk": "a", field: 1}


def test_nested_names_are_encoded_but_may_match_metadata_fields():
    assert source_of({"m": [{"a.b": {"_id": 1}}]})["m"] == [{"a%2Eb": {"_id": 1}}]


def test_no_two_names_share_a_field():
    pieces = ["", ".", "%", "2E", "25", "00", "20", " ", "_", "5F", "id"]
    names = {"".join(parts) for parts in itertools.product(pieces, repeat=4)}
    assert len(source_of(dict.fromkeys(names, 1))) == len(names) + 1
