"""The example, deployed to the local stack, with a real OpenSearch as its domain."""

from urllib.parse import urlsplit

import pytest

from stream_constructs.local.emulator import free_port
from stream_constructs.local.local_aws import LocalAws
from stream_constructs.operations.deployed.consumer import find_consumer
from stream_constructs.operations.deployed.stacks import all_stacks, manifests_of
from stream_constructs.runtime.values import encode_item
from tests.operations.running import drift, repair
from tests.recipes.search_index.front_door import front_door
from tests.support.deployed import dead_letters, deploy, outputs

pytestmark = [pytest.mark.servers, pytest.mark.e2e]

APP = """
from examples.search import SearchStack
SearchStack(app, "Search")
"""


def test_the_example_mirrors_its_table_parks_a_conflict_and_is_repaired(opensearch, tmp_path):
    port = free_port()

    def admits(method, path, headers, body):
        return "/us-east-1/es/aws4_request" in headers["Authorization"]

    with (
        LocalAws(
            emulator_variables={"MINISTACK_OPENSEARCH_ENDPOINT": f"127.0.0.1:{port}"}
        ) as local,
        front_door(local.folder / "server.pem", admits, opensearch.request, port),
    ):
        deploy(local, tmp_path, APP)
        aws = local.connect()
        found = outputs(aws, "Search")
        assert urlsplit(found["SearchUrl"]).netloc == f"127.0.0.1:{port}"
        table, dynamodb = found["ProductsTable"], aws.client("dynamodb")

        def put(sku, **attributes):
            dynamodb.put_item(TableName=table, Item=encode_item({"sku": sku, **attributes}))

        for sku in "abc":
            put(sku, name="Red kettle", price=20, cost=11)
        local.wait_until_idle()
        put("a", name="Blue kettle", price=25, tags={"sale"})
        put("bad", price="ask us")
        dynamodb.delete_item(TableName=table, Key=encode_item({"sku": "b"}))
        local.wait_until_idle()

        assert opensearch.documents("products") == {
            '["a"]': {"sku": "a", "name": "Blue kettle", "price": 25, "tags": ["sale"]},
            '["c"]': {"sku": "c", "name": "Red kettle", "price": 20},
        }
        (manifest,) = [each for stack in all_stacks(aws) for each in manifests_of(stack)]
        assert [change.keys["sku"] for change in dead_letters(aws, manifest.bucket)] == ["bad"]

        opensearch.call("DELETE", "/products/_doc/%5B%22a%22%5D")
        opensearch.call("PUT", "/products/_doc/%5B%22b%22%5D?refresh=true", {"sku": "b"})
        dynamodb.delete_item(TableName=table, Key=encode_item({"sku": "bad"}))
        consumer = find_consumer(aws, "Search/Products")
        assert drift(consumer) == [("extra", "b"), ("missing", "a")]
        repair(consumer)
        assert list(opensearch.documents("products")) == ['["c"]', '["a"]']
