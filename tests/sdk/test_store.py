"""The bucket's conditional writes, as they go over the wire."""

import pytest

from stream_constructs.local.http_server import Response
from stream_constructs.sdk.store import S3Store


@pytest.mark.parametrize("is_old", [False, True])
def test_conditions_are_signed_and_sent_whichever_botocore_the_handler_brings(
    server, monkeypatch, is_old
):
    store = S3Store("bucket")
    if is_old:
        members = store._s3.meta.service_model.operation_model("PutObject").input_shape.members
        for name in "IfMatch", "IfNoneMatch":
            monkeypatch.delitem(members, name)
    server.answer = lambda request: Response(200, b"", {"ETag": '"v1"'})

    store.put("a", 1)
    store.put("a", 1, overwrite=False)
    store.update("a", lambda _: 2)

    puts = [each.headers for each in server.requests if each.method == "PUT"]
    sent = [(each.get("if-none-match"), each.get("if-match")) for each in puts]
    assert sent == [(None, None), ("*", None), (None, '"v1"')]
    assert "if-match" in puts[-1]["authorization"]
