import json

import pytest
from aws_cdk import CfnParameter, RemovalPolicy
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_kinesis as kinesis
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_

from examples.aggregates import AggregatesStack
from stream_constructs import ConfigurationError, StreamConsumer, StreamTable, recipes
from tests.support.cdk import key, nag_findings, properties, resources, statements, table_props


def orders(stack, handler, **options):
    return StreamTable(stack, "Orders", table_props=table_props(), handler=handler, **options)


def own_tables(stack):
    return resources(stack, "AWS::DynamoDB::Table")


def test_the_example_retains_two_tables_and_may_write_only_to_them(app):
    stack = AggregatesStack(app, "Aggregates")
    tables = own_tables(stack)
    assert [table["DeletionPolicy"] for table in tables.values()] == ["Retain"] * 2
    (grant,) = (s for s in statements(stack) if "dynamodb:PutItem" in s["Action"])
    assert grant["Action"] == [
        f"dynamodb:{each}" for each in ("BatchGetItem", "DeleteItem", "PutItem", "Scan")
    ]
    assert {arn["Fn::GetAtt"][0] for arn in grant["Resource"]} == tables.keys()
    (posting,) = (s for s in statements(stack) if "dynamodb:UpdateItem" in s["Action"])
    assert "Contributions" in str(posting["Resource"])
    assert "Totals" not in str(posting["Resource"])
    assert nag_findings(app) == []


def test_totals_of_gives_the_table_of_groups(stack):
    table = orders(stack, recipes.Aggregates(), removal_policy=RemovalPolicy.DESTROY)
    totals = stack.resolve(recipes.Aggregates.totals_of(table.consumer).table_name)["Ref"]
    resource = own_tables(stack)[totals]
    assert resource["Properties"]["KeySchema"] == [{"AttributeName": "group", "KeyType": "HASH"}]
    assert resource["DeletionPolicy"] == "Delete"


def test_totals_of_refuses_another_recipes_consumer(stack):
    with pytest.raises(ConfigurationError, match="Shop/Orders/Consumer: keeps no totals"):
        recipes.Aggregates.totals_of(orders(stack, recipes.ChangeLog()).consumer)


def test_its_tables_are_encrypted_with_the_sources_key(stack):
    customer_key = kms.Key(stack, "Key")
    source = dynamodb.Table(
        stack,
        "Orders",
        partition_key=key(),
        stream=dynamodb.StreamViewType.NEW_IMAGE,
        encryption_key=customer_key,
    )
    StreamConsumer(stack, "Count", table=source, handler=recipes.Aggregates())
    keys = [
        t["Properties"]["SSESpecification"]["KMSMasterKeyId"] for t in own_tables(stack).values()
    ]
    assert keys == [stack.resolve(customer_key.key_arn)] * 3


def test_a_name_may_be_a_token_stand_alone_or_repeat(stack):
    name = CfnParameter(stack, "Name").value_as_string
    orders(stack, recipes.Aggregates(group_by=name, sums=["amount", "amount"]))
    settings = json.dumps(properties(stack, "AWS::Lambda::Function")["Environment"])
    assert '{"Ref": "Name"}' in settings
    assert r"\"sums\":[\"amount\"]" in settings


def test_a_key_that_is_not_text_has_no_parts(stack):
    props = dynamodb.TablePropsV2(partition_key=key(type=dynamodb.AttributeType.NUMBER))
    handler = recipes.Aggregates(group_by=recipes.KeyPart("tenant", of="pk"))
    with pytest.raises(ConfigurationError, match="a key of type N; only text has parts"):
        StreamTable(stack, "Orders", table_props=props, handler=handler)


def test_kinesis_is_refused(stack):
    stream = kinesis.Stream(stack, "Stream")
    with pytest.raises(ConfigurationError, match="Aggregates needs each item's changes in order"):
        StreamTable(
            stack,
            "Orders",
            table_props=table_props(kinesis_stream=stream),
            kinesis_stream=stream,
            handler=recipes.Aggregates(),
        )


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ({"group_by": ""}, {}, "group_by must be an attribute's name or a list of names, got ''"),
        ({"sums": {"total": "amount"}}, {}, "sums must be an attribute's name or a list of names"),
        ({"group_by": ["t", recipes.KeyPart("t", of="pk")]}, {}, "group_by has 't' twice"),
        (
            {"group_by": recipes.KeyPart("t", of="pk", separator="")},
            {},
            "a KeyPart's separator must",
        ),
        ({"sums": "pk"}, {}, "sums names 'pk', a key of type S; only numbers can be summed"),
        ({}, {"view_type": dynamodb.StreamViewType.OLD_IMAGE}, "Aggregates needs the view type"),
    ],
)
def test_a_mistake_is_refused(stack, arguments, options, message):
    with pytest.raises(ConfigurationError, match=f"^Shop/Orders/Consumer: {message}"):
        orders(stack, recipes.Aggregates(**arguments), **options)


def test_a_filter_that_would_hide_an_item_leaving_its_group_is_refused(stack):
    paid = lambda_.FilterCriteria.filter({"dynamodb": {"NewImage": {"status": {"S": ["PAID"]}}}})
    with pytest.raises(ConfigurationError, match="use Aggregates\\(where="):
        orders(stack, recipes.Aggregates(), filters=[paid])
