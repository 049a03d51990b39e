from botocore.config import Config

from stream_constructs.local.http_server import Response
from stream_constructs.operations.deployed.table_reader import TableReader
from stream_constructs.sdk import create_client, new_session, services


def test_a_page_is_always_read_again_but_parsed_only_if_it_differs(server):
    session = new_session()
    session.set_credentials("test", "test")
    table = TableReader(
        create_client(session, services.DYNAMODB, Config(region_name="us-east-1")), "orders"
    )
    reader, values = table.remembering(), iter("11211")
    server.answer = lambda _: Response.of({"Items": [{"v": {"N": next(values)}}]})
    first, same, changed = (reader.scan(0, 1, None).items for _ in range(3))
    assert same is first
    assert (first, changed) == ([{"v": {"N": "1"}}], [{"v": {"N": "2"}}])
    assert table.scan(0, 1, None).items is not table.scan(0, 1, None).items
    assert len(server.requests) == 5
