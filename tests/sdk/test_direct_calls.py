"""Each call is made by botocore and by us, and the server and the caller must see the same."""

import json
import threading
from types import SimpleNamespace
from zlib import crc32

import pytest
from botocore import exceptions, xform_name
from botocore.config import Config

from stream_constructs.local.http_server import Response
from stream_constructs.runtime.transient import is_transient
from stream_constructs.sdk import direct_calls, new_session
from stream_constructs.sdk.operations import OPERATIONS
from tests.sdk.both_ways import ITEM, KEY, calls, clients, with_bytes

CALLS = calls()
REQUEST_ID = {"x-amzn-RequestId": "r"}
THROTTLE = Response.of({"__type": "com.amazonaws.dynamodb.v20120810#ThrottlingException"}, 400)


def reply(body, status=200, **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return lambda request: Response(status, body, REQUEST_ID | headers)


def raised_by(call, **params):
    with pytest.raises((exceptions.ClientError, exceptions.BotoCoreError)) as raised:
        call(**params)
    return raised.value


@pytest.fixture
def waits(monkeypatch):
    seconds = []
    monkeypatch.setattr(direct_calls, "time", SimpleNamespace(sleep=seconds.append))
    return seconds


def test_every_operation_has_a_case():
    assert set(CALLS) == {(service, name) for service in OPERATIONS for name in OPERATIONS[service]}


@pytest.mark.parametrize("service", ["dynamodb", "dynamodbstreams"])
def test_no_operation_with_items_is_left_to_botocore(service):
    def holds_items(shape, seen=()):
        if shape is None or shape.name in seen:
            return False
        inner = [getattr(shape, part, None) for part in ("member", "value")]
        inner += getattr(shape, "members", {}).values()
        return shape.name == "AttributeValue" or any(
            holds_items(each, (*seen, shape.name)) for each in inner
        )

    model = new_session().get_service_model(service)
    with_items = {
        operation.name
        for operation in map(model.operation_model, model.operation_names)
        if holds_items(operation.input_shape) or holds_items(operation.output_shape)
    }
    never_called = {"DescribeExport", "ExportTableToPointInTime", "SearchVectors"}
    assert with_items - never_called == set(OPERATIONS[service])


@pytest.mark.parametrize(("service", "operation"), CALLS)
def test_the_request_and_the_result_are_botocores(server, service, operation):
    params, answer = CALLS[service, operation]
    server.answer = reply(answer)
    stock, ours = (getattr(client, xform_name(operation)) for client in clients(service))

    expected = stock(**with_bytes(params))
    expected["ResponseMetadata"].pop("MaxAttemptsReached", None)
    assert with_bytes(ours(**params)) == expected

    theirs, mine = server.requests
    read = bytes if service == "sns" else json.loads
    assert (mine.method, mine.path, read(mine.body)) == ("POST", theirs.path, read(theirs.body))
    assert set(theirs.headers) - set(mine.headers) == {"amz-sdk-invocation-id", "amz-sdk-request"}
    for name in set(mine.headers) - {"authorization", "x-amz-date", "content-length", "user-agent"}:
        assert mine.headers[name] == theirs.headers[name]


def test_items_come_and_go_in_the_form_that_events_use(server):
    server.answer = reply({"Items": [ITEM]})
    pages = clients("dynamodb")[1].get_paginator("scan")
    [page] = pages.paginate(TableName="orders", ExclusiveStartKey=KEY)
    assert page["Items"] == [ITEM]
    assert server.requests[0].json()["ExclusiveStartKey"] == KEY


def dynamodb_error(code, **fields):
    return {"__type": f"com.amazonaws.dynamodb.v20120810#{code}", **fields}


@pytest.mark.parametrize(
    ("call", "status", "body"),
    [
        (("dynamodb", "PutItem"), 400, dynamodb_error("ValidationException", message="bad")),
        (
            ("dynamodb", "PutItem"),
            400,
            dynamodb_error("ConditionalCheckFailedException", message="no", Item=ITEM),
        ),
        (
            ("dynamodb", "TransactWriteItems"),
            400,
            dynamodb_error(
                "TransactionCanceledException",
                Message="cancelled",
                CancellationReasons=[{"Code": "None"}, {"Code": "Conflict", "Item": ITEM}],
            ),
        ),
        (("dynamodb", "Scan"), 500, dynamodb_error("InternalServerError")),
        (("dynamodb", "Scan"), 413, b""),
        (("kinesis", "PutRecords"), 504, b"<html><body>Gateway Timeout</body></html>"),
        (("kinesis", "PutRecords"), 400, {"__type": "KMSThrottlingException", "message": "slow"}),
        (("events", "PutEvents"), 503, b"not JSON"),
        (("events", "PutEvents"), 307, b""),
        (("sns", "PublishBatch"), 502, b""),
        (
            ("sns", "PublishBatch"),
            403,
            b"<ErrorResponse><Error><Type>Sender</Type><Code>AuthorizationError</Code>"
            b"<Message>no</Message></Error><RequestId>r</RequestId></ErrorResponse>",
        ),
    ],
)
def test_an_error_is_botocores(server, call, status, body):
    (service, operation), params = call, CALLS[call][0]
    server.answer = reply(body, status)
    stock, ours = clients(service)

    theirs = raised_by(getattr(stock, xform_name(operation)), **with_bytes(params))
    mine = raised_by(getattr(ours, xform_name(operation)), **params)

    theirs.response["ResponseMetadata"].pop("MaxAttemptsReached", None)
    assert with_bytes(mine.response) == theirs.response
    assert type(mine) is ours.exceptions.from_code(theirs.response["Error"]["Code"])
    assert (type(mine).__name__, mine.operation_name) == (type(theirs).__name__, operation)
    assert len(server.requests) == 2


def test_a_refused_connection_is_botocores_error():
    for client in clients("dynamodb"):
        error = raised_by(client.scan, TableName="orders")
        assert type(error) is exceptions.EndpointConnectionError


def test_a_late_answer_is_botocores_error(server):
    over = threading.Event()
    server.answer = lambda request: over.wait(5) and Response.of({})
    for client in clients("dynamodb", config=Config(read_timeout=0.05)):
        assert type(raised_by(client.scan, TableName="orders")) is exceptions.ReadTimeoutError
    over.set()


def test_a_dropped_connection_is_botocores_error(server):
    def drop(request):
        raise ConnectionAbortedError

    server.answer = drop
    for client in clients("dynamodb"):
        assert type(raised_by(client.scan, TableName="orders")) is exceptions.ConnectionClosedError
    assert len(server.requests) == 2


def test_an_answer_must_match_its_checksum(server):
    dynamodb, checksum = clients("dynamodb")[1], {"x-amz-crc32": str(crc32(b'{"Count":1}'))}
    server.answer = reply(b'{"Count":1}', **checksum)
    assert dynamodb.scan(TableName="orders")["Count"] == 1
    server.answer = reply(b'{"Count":7}', **checksum)
    error = raised_by(dynamodb.scan, TableName="orders")
    assert type(error) is exceptions.ChecksumError
    assert is_transient(error)


@pytest.mark.parametrize("call", [("dynamodb", "BatchWriteItem"), ("sns", "PublishBatch")])
@pytest.mark.parametrize("body", [b"", b'{"UnprocessedIt', b"[]", b"<html>Sign in</html>"])
def test_an_unreadable_answer_does_not_pass_for_success(server, call, body):
    server.answer = reply(body)
    error = raised_by(getattr(clients(call[0])[1], xform_name(call[1])), **CALLS[call][0])
    assert is_transient(error)
    assert "unreadable answer" in str(error)


@pytest.mark.parametrize("call", [("dynamodb", "BatchWriteItem"), ("sns", "PublishBatch")])
def test_an_unreadable_error_is_judged_by_its_status(server, call):
    send = getattr(clients(call[0])[1], xform_name(call[1]))
    for body in (b"no healthy upstream", b"<!DOCTYPE html><p>Busy<br>", b'"down"', b"\xff"):
        for status in (403, 429, 503):
            server.answer = reply(body, status)
            error = raised_by(send, **CALLS[call][0])
            assert error.response["ResponseMetadata"]["HTTPStatusCode"] == status
            assert is_transient(error) == (status != 403)


def test_a_retried_transaction_keeps_its_token_and_counts_its_retries(server, waits):
    answers = [THROTTLE, Response(500, b""), Response.of({}), Response.of({})]
    server.answer = lambda request: answers.pop(0)
    dynamodb = clients("dynamodb", attempts=3)[1]
    results = [dynamodb.transact_write_items(TransactItems=[]) for _ in range(2)]

    assert [result["ResponseMetadata"]["RetryAttempts"] for result in results] == [2, 0]
    first, second, third, other = (each.json()["ClientRequestToken"] for each in server.requests)
    assert first == second == third != other
    assert len(waits) == 2


@pytest.mark.parametrize(
    ("answer", "requests"),
    [(THROTTLE, 8), (Response.of({"__type": "AccessDeniedException"}, 400), 1)],
)
def test_only_what_may_pass_is_retried_and_only_so_often(server, waits, answer, requests):
    server.answer = lambda request: answer
    error = raised_by(clients("dynamodb", attempts=8)[1].scan, TableName="orders")
    assert len(server.requests) == requests
    assert error.response["ResponseMetadata"]["RetryAttempts"] == len(waits) == requests - 1
    assert all(seconds <= 20 for seconds in waits)
