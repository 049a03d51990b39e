"""No request here leaves the process: each is caught before a connection is opened."""

import re

import pytest
from botocore import utils, xform_name
from botocore.exceptions import NoRegionError
from botocore.httpsession import URLLib3Session

from stream_constructs.sdk import new_session, services, sink_client
from stream_constructs.sdk.connections import Connections
from stream_constructs.sdk.operations import OPERATIONS
from tests.sdk.both_ways import calls, clients, with_bytes

ELSEWHERE = "arn:aws:dynamodb:eu-west-1:222222222222:table/orders"
NEXT_DOOR = "arn:aws:dynamodb:us-east-1:222222222222:table/orders"
ACCOUNT = {"AWS_ACCOUNT_ID": "111111111111"}


class Caught(Exception):
    pass


@pytest.fixture(autouse=True)
def _no_connections(monkeypatch):
    def catch(url, headers):
        raise Caught(url, headers)

    monkeypatch.setattr(URLLib3Session, "send", lambda _, sent: catch(sent.url, sent.headers))
    monkeypatch.setattr(Connections, "send", lambda _, method, url, sent, body: catch(url, sent))
    monkeypatch.delenv("AWS_ENDPOINT_URL")


def destination(client, operation, params):
    """Return a call's URL and the scope of its signature, or why botocore refuses it."""
    try:
        getattr(client, xform_name(operation))(**with_bytes(params))
    except Caught as caught:
        url, headers = caught.args
        return url, re.search(r"/\d{8}/(.*)/aws4", str(headers["Authorization"]))[1]
    except Exception as error:
        return type(error), str(error)


@pytest.mark.parametrize(
    "environment",
    [
        {},
        ACCOUNT,
        ACCOUNT | {"AWS_ACCOUNT_ID_ENDPOINT_MODE": "disabled"},
        {"AWS_ACCOUNT_ID_ENDPOINT_MODE": "required"},
        ACCOUNT | {"AWS_USE_FIPS_ENDPOINT": "true"},
        ACCOUNT | {"AWS_USE_DUALSTACK_ENDPOINT": "true"},
        {"AWS_DEFAULT_REGION": "cn-north-1"},
        {"AWS_DEFAULT_REGION": "us-gov-west-1", "AWS_USE_FIPS_ENDPOINT": "true"},
        {"AWS_ENDPOINT_URL": "http://127.0.0.1:1/a", "AWS_ENDPOINT_URL_SNS": "http://127.0.0.1:2"},
        {"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true"},
    ],
    ids=str,
)
def test_every_call_goes_where_botocore_sends_it(monkeypatch, environment):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    pairs = {service: clients(service) for service in OPERATIONS}
    other_stream = "arn:aws:kinesis:eu-west-1:222222222222:stream/relay"
    for cases in (calls(), calls(NEXT_DOOR), calls(ELSEWHERE, other_stream)):
        for (service, operation), (params, _) in cases.items():
            stock, ours = (destination(client, operation, params) for client in pairs[service])
            assert ours == stock, operation


def test_an_arn_in_the_region_chooses_its_accounts_endpoint(monkeypatch):
    monkeypatch.setenv("AWS_ACCOUNT_ID", "111111111111")
    dynamodb = sink_client(services.DYNAMODB)
    assert [
        destination(dynamodb, "Scan", {"TableName": table})[0]
        for table in ("orders", NEXT_DOOR, ELSEWHERE)
    ] == [f"https://{digit * 12}.ddb.us-east-1.amazonaws.com/" for digit in "121"]


def test_botocore_is_asked_once_for_each_resource():
    session, asked = new_session(), []
    session.register("before-call", lambda params, **_: asked.append(params["body"]))
    dynamodb = sink_client(services.DYNAMODB, session=session)
    for table, key in ("aa", "ab", "ba"):
        destination(dynamodb, "PutItem", {"TableName": table, "Item": {"pk": {"S": key}}})
    assert len(asked) == 2


@pytest.mark.parametrize("service", OPERATIONS)
def test_no_parameter_that_botocore_routes_by_is_left_out(service):
    model = new_session().get_service_model(service)
    for name, operation in OPERATIONS[service].items():
        for parameter in model.operation_model(name).context_parameters:
            assert operation.resources({parameter.member_name: "x"}) == {parameter.member_name: "x"}


def test_json_goes_to_the_root_where_botocore_would_send_cbor(monkeypatch):
    for module in ("model", "args", "client", "utils"):
        preferred = ("smithy-rpc-v2-cbor", *utils.PRIORITY_ORDERED_SUPPORTED_PROTOCOLS)
        name = f"botocore.{module}.PRIORITY_ORDERED_SUPPORTED_PROTOCOLS"
        monkeypatch.setattr(name, preferred, raising=False)
    params = {"Text": "a", "LanguageCode": "en"}
    stock, ours = (destination(c, "DetectPiiEntities", params)[0] for c in clients("comprehend"))
    if not stock.endswith("/operation/DetectPiiEntities"):
        pytest.skip("this botocore knows no CBOR for Comprehend")
    assert ours == "https://comprehend.us-east-1.amazonaws.com/"


def test_a_missing_region_is_reported_at_once(monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    with pytest.raises(NoRegionError):
        sink_client(services.DYNAMODB)
