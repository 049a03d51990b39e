"""Stream tables in three shapes, each of which `synth_plain` also makes."""

from collections.abc import Sequence

from aws_cdk import Stack
from aws_cdk import aws_dynamodb as dynamodb

from stream_constructs import Handler, StreamTable, recipes

_KEY = dynamodb.Attribute(name="pk", type=dynamodb.AttributeType.STRING)
_PROPS = dynamodb.TablePropsV2(partition_key=_KEY)


def handler(stack: Stack, ids: Sequence[str], folder: str) -> None:
    for id in ids:
        StreamTable(
            stack, id, table_props=_PROPS, handler=Handler.from_asset(folder, "orders.handler")
        )


def recipe(stack: Stack, ids: Sequence[str], folder: str) -> None:
    for id in ids:
        copy = dynamodb.TableV2(stack, f"{id}Copy", partition_key=_KEY)
        StreamTable(stack, id, table_props=_PROPS, handler=recipes.Replication(copy))


def relay(stack: Stack, ids: Sequence[str], folder: str) -> None:
    for id in ids:
        relay = StreamTable(stack, id, table_props=_PROPS).add_relay()
        relay.add_consumer("Audit", handler=Handler.from_asset(folder, "orders.handler"))
