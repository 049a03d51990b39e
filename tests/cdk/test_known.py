"""Facts that are asked of Node once, or not at all, are still the CDK's own."""

import pytest
from aws_cdk import Aws, CfnParameter, Duration, Fn, NestedStack, Token

from stream_constructs import StreamConsumer, StreamTable
from stream_constructs.cdk.known import asked_once, is_token, seconds_in, stack_of
from tests.support.cdk import table_props


def test_each_object_is_asked_about_once_though_it_equals_another():
    asked = []
    recall = asked_once(asked.append)
    first, second = [], []
    for each in (first, second, first, second):
        recall(each)
    assert list(map(id, asked)) == [id(first), id(second)]


def test_tokens_are_told_as_the_cdk_tells_them(stack):
    number = CfnParameter(stack, "Size", type="Number").value_as_number
    tokens = [number, int(number), f"{number}", f"a-{Aws.REGION}", Fn.get_azs(), Token.as_any(1)]
    plain = [0, 100, -1, 0.5, True, "", "${Token}", "dummy-value-for-name", ["a"]]
    for value in (*tokens, *plain):
        assert is_token(value) == Token.is_unresolved(value), value
    assert is_token(number)


def test_a_duration_that_is_a_token_has_no_length(stack):
    number = CfnParameter(stack, "Minutes", type="Number").value_as_number
    assert (seconds_in(Duration.millis(1500)), seconds_in(Duration.minutes(number))) == (1.5, None)
    assert seconds_in(Duration.seconds(number)) is None


def test_a_nested_stack_is_the_stack_of_what_it_holds(stack, handler):
    nested = NestedStack(stack, "Nested")
    table = StreamTable(nested, "Orders", table_props=table_props(), handler=handler)
    assert [stack_of(each) for each in (table, table.table, table.consumer)] == [nested] * 3


def test_a_consumer_outside_any_stack_is_named_in_the_error(app, orders, handler):
    with pytest.raises(RuntimeError, match="at 'Audit' should be created in the scope of a Stack"):
        StreamConsumer(app, "Audit", table=orders().table, handler=handler)
