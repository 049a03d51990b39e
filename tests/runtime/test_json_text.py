import re
from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

from stream_constructs.runtime import Image, to_json
from stream_constructs.runtime.values import decode_item, encode_item, plain_number
from tests.support.strategies import seeded, values


@seeded
@given(st.dictionaries(st.text(), values, max_size=3), st.booleans())
def test_an_image_is_written_as_its_decoded_values_are(item, ensure_ascii):
    raw, options = encode_item(item), {"number": lambda n: f'"{n}"', "ensure_ascii": ensure_ascii}
    assert to_json(Image(raw)) == to_json(decode_item(raw))
    assert to_json(Image(raw), **options) == to_json(decode_item(raw), **options)


@seeded
@given(st.from_regex(r"[-+]?[01]{1,3}(\.[01]{0,3})?(E-?1)?", fullmatch=True))
def test_a_number_has_one_plain_spelling(text):
    plain = plain_number(text)
    assert Decimal(plain) == Decimal(text)
    assert re.fullmatch(r"0|-?(0\.\d*1|1\d*(\.\d*1)?)", plain)
