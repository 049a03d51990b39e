import json
import subprocess
import sys
from pathlib import Path

import pytest
from aws_cdk import CfnParameter, Duration, RemovalPolicy, Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kinesis as kinesis
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_lambda_event_sources as sources
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_secretsmanager as secrets
from aws_cdk import aws_sqs as sqs
from aws_cdk import aws_ssm as ssm
from aws_cdk.assertions import Template

from stream_constructs import Filter, Handler, HandlerConfig, StreamConsumer, StreamTable
from tests.support.cdk import (
    beyond_notes,
    key,
    nag_findings,
    properties,
    resources,
    statements,
    table_props,
)

MAPPING = "AWS::Lambda::EventSourceMapping"
BOTH = dynamodb.StreamViewType.NEW_AND_OLD_IMAGES


def actions(stack):
    return {action for statement in statements(stack) for action in statement["Action"]}


def test_the_mappings_defaults(stack, orders):
    orders()
    mapping = properties(stack, MAPPING)
    (bucket,) = resources(stack, "AWS::S3::Bucket")
    del mapping["EventSourceArn"], mapping["FunctionName"]
    assert mapping == {
        "BatchSize": 100,
        "BisectBatchOnFunctionError": True,
        "DestinationConfig": {"OnFailure": {"Destination": {"Fn::GetAtt": [bucket, "Arn"]}}},
        "FunctionResponseTypes": ["ReportBatchItemFailures"],
        "MaximumRecordAgeInSeconds": 79_200,
        "MaximumRetryAttempts": 15,
        "MetricsConfig": {"Metrics": ["EventCount"]},
        "StartingPosition": "TRIM_HORIZON",
    }


def test_the_functions_defaults_yield_to_the_users(stack, orders):
    orders(function_options=lambda_.FunctionOptions(memory_size=2048, environment={"A": "b"}))
    function = properties(stack, "AWS::Lambda::Function")
    assert (function["Runtime"], function["Architectures"]) == ("python3.14", ["arm64"])
    assert (function["Timeout"], function["MemorySize"]) == (300, 2048)
    assert function["Environment"]["Variables"]["A"] == "b"
    assert properties(stack, "AWS::Logs::LogGroup")["RetentionInDays"] == 30


def test_every_option_of_dynamo_event_source_is_reachable(stack, orders):
    orders(
        batch_size=5,
        bisect_batch_on_error=False,
        enabled=False,
        filter_encryption=kms.Key(stack, "Key"),
        filters=[lambda_.FilterCriteria.filter({"eventName": ["INSERT"]})],
        max_batching_window=Duration.seconds(3),
        max_record_age=Duration.hours(1),
        on_failure=sources.SqsDlq(sqs.Queue(stack, "Pointers")),
        parallelization_factor=1,
        retry_attempts=0,
        starting_position=lambda_.StartingPosition.LATEST,
        tumbling_window=Duration.seconds(30),
    )
    mapping = properties(stack, MAPPING)
    assert {name: value for name, value in mapping.items() if isinstance(value, int | str)} == {
        "BatchSize": 5,
        "BisectBatchOnFunctionError": False,
        "Enabled": False,
        "MaximumBatchingWindowInSeconds": 3,
        "MaximumRecordAgeInSeconds": 3600,
        "MaximumRetryAttempts": 0,
        "ParallelizationFactor": 1,
        "StartingPosition": "LATEST",
        "TumblingWindowInSeconds": 30,
    }
    assert json.loads(mapping["FilterCriteria"]["Filters"][0]["Pattern"]) == {
        "eventName": ["INSERT"]
    }
    assert "Key" in str(mapping["KmsKeyArn"])
    assert "Pointers" in str(mapping["DestinationConfig"])
    assert "sqs:SendMessage" in actions(stack)


def test_the_role_can_add_dead_letters_but_not_read_or_delete_them(stack, orders):
    orders()
    assert {action for each in beyond_notes(statements(stack)) for action in each["Action"]} == {
        *("dynamodb:DescribeStream", "dynamodb:GetRecords"),
        *("dynamodb:GetShardIterator", "dynamodb:ListStreams"),
        *("s3:ListBucket", "s3:PutObject"),
    }
    assert not any("*" in statement["Resource"] for statement in statements(stack))
    assert "ManagedPolicyArns" not in properties(stack, "AWS::IAM::Role")


def test_dead_letters_are_announced_and_travel_only_over_tls(stack, orders):
    orders()
    bucket = properties(stack, "AWS::S3::Bucket")
    assert bucket["NotificationConfiguration"] == {
        "EventBridgeConfiguration": {"EventBridgeEnabled": True}
    }
    (queue,) = resources(stack, "AWS::SQS::Queue")
    assert properties(stack, "AWS::Events::Rule")["Targets"][0]["Arn"] == {
        "Fn::GetAtt": [queue, "Arn"]
    }
    for policy in ("AWS::S3::BucketPolicy", "AWS::SQS::QueuePolicy", "AWS::SNS::TopicPolicy"):
        denial = properties(stack, policy)["PolicyDocument"]["Statement"][0]
        assert (denial["Effect"], denial["Condition"]) == (
            "Deny",
            {"Bool": {"aws:SecureTransport": "false"}},
        )


def test_a_removal_policy_covers_the_dead_letters_and_logs(stack, orders):
    orders(removal_policy=RemovalPolicy.DESTROY)
    for type in ("AWS::S3::Bucket", "AWS::Logs::LogGroup"):
        assert [each["DeletionPolicy"] for each in resources(stack, type).values()] == ["Delete"]


@pytest.mark.parametrize("kind", ["Table", "TableV2"])
def test_it_attaches_to_an_existing_table(stack, handler, kind):
    stream = {"stream" if kind == "Table" else "dynamo_stream": BOTH}
    table = getattr(dynamodb, kind)(stack, "Orders", partition_key=key(), **stream)
    StreamConsumer(
        stack, "Audit", table=table, handler=handler, filters=[Filter.key("pk").equals("a")]
    )
    assert properties(stack, MAPPING)["EventSourceArn"] == stack.resolve(table.table_stream_arn)


def test_a_stream_arn_from_ssm_creates_no_table(stack, handler):
    arn = ssm.StringParameter.value_for_string_parameter(stack, "/orders/stream")
    table = dynamodb.Table.from_table_attributes(
        stack, "Orders", table_name="orders", table_stream_arn=arn
    )
    StreamConsumer(stack, "Audit", table=table, handler=handler)
    assert properties(stack, MAPPING)["EventSourceArn"] == stack.resolve(arn)
    assert not resources(stack, "AWS::DynamoDB::Table") | resources(
        stack, "AWS::DynamoDB::GlobalTable"
    )


def test_options_that_are_tokens_pass(stack, orders):
    number = CfnParameter(stack, "Number", type="Number").value_as_number
    orders(batch_size=number, retry_attempts=number)
    assert properties(stack, MAPPING)["BatchSize"] == {"Ref": "Number"}


def test_one_function_in_another_stack_serves_two_streams(app, stack, node_function):
    shared = Handler.from_function(node_function(Stack(app, "Functions")))
    labels = s3.Bucket(stack, "Labels")
    for name in ("Orders", "Returns"):
        labels.grant_put(
            StreamTable(stack, name, table_props=table_props(), handler=shared).consumer
        )
    policies = resources(stack, "AWS::IAM::Policy")
    assert len({policy["Properties"]["PolicyName"] for policy in policies.values()}) == 4
    for name, mapping in resources(stack, MAPPING).items():
        assert {policy for policy in policies if policy[:6] == name[:6]} <= set(
            mapping["DependsOn"]
        )


def test_grants_to_a_role_from_another_stack_make_no_cycle(app, stack, orders):
    role = iam.Role(
        Stack(app, "Roles"), "Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com")
    )
    s3.Bucket(stack, "Labels").grant_read(orders(function_options={"role": role}).consumer)
    assert "s3:GetObject*" in actions(stack)


def test_an_imported_function_gets_its_permissions_before_its_mapping(stack, orders):
    function = lambda_.Function.from_function_attributes(
        stack,
        "Imported",
        function_arn="arn:aws:lambda:us-east-1:111111111111:function:audit:live",
        role=iam.Role.from_role_name(stack, "Role", "audit"),
    )
    orders(handler=Handler.from_function(function), report_batch_item_failures=False)
    ((name, policy),) = resources(stack, "AWS::IAM::Policy").items()
    assert policy["Properties"]["Roles"] == ["audit"]
    assert properties(stack, MAPPING)["FunctionName"].endswith(":audit:live")
    assert name in next(iter(resources(stack, MAPPING).values()))["DependsOn"]


def test_any_number_of_consumers_read_from_kinesis(stack, orders, handler):
    stream = kinesis.Stream(stack, "Changes", retention_period=Duration.days(7))
    table = orders(table_props=table_props(kinesis_stream=stream), handler=None)
    for name in "ABC":
        table.add_consumer(
            name, handler=handler, kinesis_stream=stream, max_record_age=Duration.days(6)
        )
    arns = [each["Properties"]["EventSourceArn"] for each in resources(stack, MAPPING).values()]
    assert arns == [stack.resolve(stream.stream_arn)] * 3
    assert "kinesis:GetRecords" in actions(stack)
    assert "dynamodb:GetRecords" not in actions(stack)


def test_an_operator_is_limited_to_the_consumers_own_resources(stack, orders):
    consumer = orders().consumer
    consumer.grant_operate(iam.Role(stack, "Operator", assumed_by=iam.AccountRootPrincipal()))
    anywhere = [each["Action"] for each in statements(stack) if "*" in each["Resource"]]
    assert anywhere == [["cloudformation:ListStacks", "cloudwatch:GetMetricData"]]
    (logs,) = (each for each in statements(stack) if each["Action"] == ["logs:FilterLogEvents"])
    (log_group,) = resources(stack, "AWS::Logs::LogGroup")
    assert log_group in str(logs["Resource"])


def test_a_consumer_of_an_existing_function_can_be_named_in_a_resources_policy(
    stack, orders, node_function
):
    consumer = orders(handler=Handler.from_function(node_function(stack))).consumer
    iam.Role(stack, "Assumed", assumed_by=consumer.grant_principal)
    assert len(resources(stack, "AWS::IAM::Policy")) == 1


def test_a_secret_with_its_own_key_can_be_granted(stack, orders, node_function):
    consumer = orders(handler=Handler.from_function(node_function(stack))).consumer
    secrets.Secret(stack, "Secret", encryption_key=kms.Key(stack, "Key")).grant_read(consumer)
    assert "secretsmanager:GetSecretValue" in actions(stack)
    assert "ExistingServiceRole" in str(properties(stack, "AWS::KMS::Key"))


def test_precreated_roles_get_the_consumers_needs_in_their_report(app, stack, orders):
    iam.Role.customize_roles(
        stack, use_precreated_roles={"Shop/Orders/Consumer/Function/Role": "ours"}
    )
    orders()
    assert "dynamodb:GetRecords" in Path(app.synth().directory, "iam-policy-report.txt").read_text()


def test_a_source_in_another_account_is_operated_by_its_arn(stack, handler):
    arn = "arn:aws:dynamodb:us-east-1:222222222222:table/orders"
    table = dynamodb.TableV2.from_table_attributes(
        stack, "Orders", table_arn=arn, table_stream_arn=f"{arn}/stream/1"
    )
    StreamConsumer(stack, "Audit", table=table, handler=handler)
    assert f'"table":"{arn}"' in str(Template.from_stack(stack).find_outputs("*"))


class TestCdkNag:
    def test_a_consumer_with_every_extra_has_no_findings(self, app, stack, orders, handler):
        vpc = ec2.Vpc.from_vpc_attributes(
            stack, "Vpc", vpc_id="vpc-1", availability_zones=["a"], private_subnet_ids=["subnet-1"]
        )
        table = orders(function_options=lambda_.FunctionOptions(vpc=vpc))
        operator = iam.Role(stack, "Operator", assumed_by=iam.AccountRootPrincipal())
        table.add_consumer("Audit", handler=handler).grant_operate(operator)
        table.consumer.grant_operate(operator)
        assert nag_findings(app) == []

    def test_what_the_user_grants_is_still_found(self, app, stack, orders):
        consumer = orders().consumer
        iam.Grant.add_to_principal(
            grantee=consumer,
            actions=["s3:GetObject"],
            resource_arns=["*", consumer.dead_letter_bucket.arn_for_objects("*")],
        )
        findings = [finding for finding in nag_findings(app) if "IAM5" in finding]
        assert len(findings) == 2


def test_an_app_with_no_jobs_does_not_import_step_functions():
    script = (
        "import sys; from stream_constructs import StreamTable\n"
        "print([name for name in sys.modules if 'stepfunctions' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_a_handlers_own_filters_apply_unless_the_user_gives_some(stack, orders, handler):
    class OnlyInserts(Handler):
        def bind(self, binding):
            handler.bind(binding)
            return HandlerConfig(mapping_defaults={"filters": [{"eventName": ["INSERT"]}]})

    table = orders(handler=OnlyInserts())
    table.add_consumer("Audit", handler=OnlyInserts(), filters=[{"eventName": ["REMOVE"]}])
    mappings = resources(stack, "AWS::Lambda::EventSourceMapping").values()
    assert sorted(
        json.loads(pattern["Pattern"])["eventName"]
        for mapping in mappings
        for pattern in mapping["Properties"]["FilterCriteria"]["Filters"]
    ) == [["INSERT"], ["REMOVE"]]
