from urllib.parse import parse_qs, quote_plus

from hypothesis import given
from hypothesis import strategies as st

from stream_constructs.sdk.protocols import PublishBatchForm
from tests.support.strategies import seeded


@seeded
@given(st.text(min_size=1) | st.text('%25 +&="{', min_size=1))
def test_a_message_stays_one_field_of_the_form(text):
    entries = [{"Message": text}]
    form = PublishBatchForm().write({"TopicArn": "t", "PublishBatchRequestEntries": entries})
    assert form.decode().endswith(f".Message={quote_plus(text)}")
    assert parse_qs(form.decode())["PublishBatchRequestEntries.member.1.Message"] == [text]
