"""The app that `waits` deploys. Its context may ask for more `tables`, which are only priced."""

from aws_cdk import App, Stack
from aws_cdk import aws_dynamodb as dynamodb

from stream_constructs import Handler, StreamTable, recipes

_TABLES_PER_STACK = 8
_KEY = dynamodb.Attribute(name="pk", type=dynamodb.AttributeType.STRING)
_PROPS = dynamodb.TablePropsV2(partition_key=_KEY)


def _replicated(stack: Stack, name: str) -> StreamTable:
    copy = dynamodb.TableV2(stack, f"{name}Copy", partition_key=_KEY)
    return StreamTable(stack, name, table_props=_PROPS, handler=recipes.Replication(copy))


app = App()
orders = _replicated(Stack(app, "Shop"), "Orders")
orders.consumer.add_jobs()
orders.add_relay().add_consumer("Mail", handler=Handler.from_asset("mail", "mail.handler"))
for number in range(int(app.node.try_get_context("tables") or 1) - 1):
    if number % _TABLES_PER_STACK == 0:
        stack = Stack(app, f"More{number}")
    _replicated(stack, f"Table{number}")
app.synth()
