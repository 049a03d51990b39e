import json
import re

import pytest
from aws_cdk import CfnParameter, Duration, RemovalPolicy, Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_kinesis as kinesis
from aws_cdk import aws_kms as kms
from aws_cdk import aws_rds as rds
from aws_cdk import aws_secretsmanager as secretsmanager
from aws_cdk.assertions import Template
from cfnlint.api import lint

from examples.warehouse import WarehouseStack
from stream_constructs import StreamConsumer, StreamTable, recipes
from stream_constructs.cdk.errors import ConfigurationError
from stream_constructs.recipes import Column
from tests.support.cdk import (
    beyond_notes,
    nag_findings,
    properties,
    resources,
    statements,
    table_props,
)

FIREHOSE = "AWS::KinesisFirehose::DeliveryStream"
POSTGRES = rds.DatabaseClusterEngine.aurora_postgres(
    version=rds.AuroraPostgresEngineVersion.VER_17_9
)


def warehouse(stack, cluster=None, **options):
    if cluster is None:
        cluster = rds.DatabaseCluster.from_database_cluster_attributes(
            stack, "Imported", cluster_identifier="reports"
        )
        options.setdefault(
            "secret", secretsmanager.Secret.from_secret_name_v2(stack, "Login", "login")
        )
    defaults = {"database": "shop", "table": "orders", "columns": [Column("pk", "text")]}
    return recipes.Warehouse(cluster, **defaults | options)


def orders(stack, handler, **options):
    return StreamTable(stack, "Orders", table_props=table_props(), handler=handler, **options)


def new_cluster(stack, **props):
    return rds.DatabaseCluster(
        stack,
        "Reports",
        vpc=ec2.Vpc(stack, "Network"),
        writer=rds.ClusterInstance.serverless_v2("Writer"),
        **{"engine": POSTGRES, "enable_data_api": True} | props,
    )


def refused(message):
    return pytest.raises(ConfigurationError, match=f"^Shop/.*{re.escape(message)}")


def granted(stack, action):
    return [r for each in statements(stack) if action in each["Action"] for r in each["Resource"]]


def test_the_example_passes_cdk_nag_and_cfn_lint_with_no_custom_resource(app):
    stack = WarehouseStack(app, "Warehouse")

    assert nag_findings(app) == []
    template = Template.from_stack(stack).to_json()
    assert [match for match in lint(json.dumps(template)) if match.rule.id != "W3005"] == []
    assert all(r["Type"].startswith("AWS::") for r in template["Resources"].values())
    assert not resources(stack, "AWS::CloudFormation::CustomResource")


def test_each_function_may_do_only_its_own_stage(stack):
    orders(stack, warehouse(stack))

    actions = {
        name[: -len("Policy12345678")]: {
            action
            for statement in beyond_notes(policy["Properties"]["PolicyDocument"]["Statement"])
            for action in re.findall(
                r"(?:rds-data|firehose|secretsmanager):\w+|s3:Delete\w+", str(statement["Action"])
            )
        }
        for name, policy in resources(stack, "AWS::IAM::Policy").items()
    }
    assert actions == {
        "OrdersConsumer": {"firehose:PutRecordBatch"},
        "OrdersConsumerDelivery": set(),
        "OrdersConsumerLoader": {
            "rds-data:ExecuteStatement",
            "s3:DeleteObject",
            "secretsmanager:GetSecretValue",
        },
    }


def test_a_secret_imported_by_name_can_be_read(stack):
    orders(stack, warehouse(stack))

    assert ":secret:login-??????" in json.dumps(granted(stack, "secretsmanager:GetSecretValue"))


def test_a_cluster_in_another_stack_with_a_keyed_login_of_its_own_makes_no_cycle(app, stack):
    data = Stack(app, "Data")
    login = secretsmanager.Secret(data, "Login", encryption_key=kms.Key(data, "Key"))

    orders(stack, warehouse(stack, new_cluster(data), secret=login))

    (secret,) = granted(stack, "secretsmanager:GetSecretValue")
    assert "Login" in json.dumps(secret)
    assert len(granted(stack, "kms:Decrypt")) == 1


@pytest.mark.parametrize(
    ("options", "policy"), [({}, "Retain"), ({"removal_policy": RemovalPolicy.DESTROY}, "Delete")]
)
def test_unloaded_files_never_expire_and_follow_the_removal_policy(stack, options, policy):
    orders(stack, warehouse(stack), **options)

    (bucket,) = [v for name, v in resources(stack, "AWS::S3::Bucket").items() if "Loader" in name]
    assert bucket["DeletionPolicy"] == policy
    assert "LifecycleConfiguration" not in bucket["Properties"]


def test_firehose_is_created_after_what_announces_its_files(stack):
    orders(stack, warehouse(stack))

    (stream,) = resources(stack, FIREHOSE).values()
    for part in ("LoaderAnnounce", "LoaderQueuePolicy", "DeliveryPolicy"):
        assert any(part in name for name in stream["DependsOn"])


def test_every_later_stage_is_alarmed_on_the_consumers_topic(stack):
    consumer = orders(stack, warehouse(stack)).consumer

    alarms = {
        id: resources(stack, "AWS::CloudWatch::Alarm")[
            stack.get_logical_id(alarm.node.default_child)
        ]["Properties"]
        for id, alarm in consumer.alarms.items()
        if id != "Sweeper"
    }
    assert {id: alarm["MetricName"] for id, alarm in alarms.items()}.items() >= {
        "FirehoseLag": "DeliveryToS3.DataFreshness",
        "FirehoseThrottles": "ThrottledRecords",
        "TransformFailures": "UntransformedFiles",
        "UnconvertedRows": "UnconvertedRows",
        "UnannouncedFiles": "FailedInvocations",
        "LoaderErrors": "Errors",
        "LoaderLag": "ApproximateAgeOfOldestMessage",
        "LoaderDeadLetters": "ApproximateNumberOfMessagesVisible",
    }.items()
    assert len({json.dumps(alarm["AlarmActions"]) for alarm in alarms.values()}) == 1
    (dimension,) = alarms["UnconvertedRows"]["Dimensions"]
    assert (
        json.dumps(resources(stack, "AWS::Lambda::Function")).count(
            f'metric_id\\":\\"{dimension["Value"]}\\"'
        )
        == 2
    )


def test_tokens_pass(stack):
    name = CfnParameter(stack, "Name").value_as_string
    seconds = CfnParameter(stack, "Seconds", type="Number").value_as_number

    orders(
        stack,
        warehouse(stack, database=name, table=name * 3, buffer_interval=Duration.seconds(seconds)),
    )

    destination = properties(stack, FIREHOSE)["ExtendedS3DestinationConfiguration"]
    assert destination["BufferingHints"]["IntervalInSeconds"] == {"Ref": "Seconds"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": []}, 'columns must be one or more like recipes.Column("id", "text"), got []'),
        ({"columns": {"pk": "text"}}, "columns must be one or more like"),
        ({"columns": [Column("a", "text")] * 2}, "columns has 'a' twice"),
        ({"columns": [Column("a", "varchar")]}, "the type 'varchar'; use one of text, numeric"),
        ({"columns": [Column("_id", "text")]}, "the column name '_id' is reserved; choose another"),
        ({"columns": [Column("xmin", "text")]}, "the column name 'xmin' is reserved"),
        ({"columns": [Column("é" * 32, "text")]}, "a column's name must be 1 to 63 bytes"),
        ({"columns": [Column("a\0", "text")]}, "name the attribute with attribute="),
        ({"columns": [Column(f"{n:60}", "text") for n in range(40)]}, "shorten columns"),
        ({"table": "t" * 59}, "table must be 1 to 58 bytes"),
        ({"database": ""}, "database must be 1 to 63 bytes"),
        ({"schema": ""}, "schema must be 1 to 63 bytes"),
        ({"secret": None}, "has no secret that this app knows; pass the login as secret"),
    ],
)
def test_bad_options_are_refused(stack, options, message):
    with refused(message):
        orders(stack, warehouse(stack, **options))


@pytest.mark.parametrize("milliseconds", [901_000, 1500])
def test_a_buffer_interval_that_firehose_would_refuse_is_refused(stack, milliseconds):
    with refused("buffer_interval must be 0 to 900 whole seconds, got"):
        orders(stack, warehouse(stack, buffer_interval=Duration.millis(milliseconds)))


def test_a_cluster_without_the_data_api_is_refused(stack):
    with refused("Shop/Reports has no Data API; set enable_data_api=True"):
        orders(stack, warehouse(stack, new_cluster(stack, enable_data_api=None)))


def test_two_tables_cannot_fill_one_though_two_consumers_of_a_table_can(stack):
    recipe = warehouse(stack)
    orders(stack, recipe).add_consumer("Successor", handler=recipe)

    with refused("table 'orders' is already loaded by Shop/Orders/Consumer"):
        StreamTable(stack, "Returns", table_props=table_props(), handler=recipe)


def test_a_mysql_cluster_is_refused(stack):
    mysql = rds.DatabaseClusterEngine.aurora_mysql(version=rds.AuroraMysqlEngineVersion.VER_3_08_0)

    with refused("runs aurora-mysql; Warehouse needs aurora-postgresql"):
        orders(stack, warehouse(stack, new_cluster(stack, engine=mysql)))


def test_a_stream_without_new_images_is_refused(stack):
    with refused("Warehouse needs the view type NEW_IMAGE"):
        orders(stack, warehouse(stack), view_type=dynamodb.StreamViewType.KEYS_ONLY)


def test_kinesis_is_refused(stack):
    stream = kinesis.Stream(stack, "Changes")
    table = dynamodb.TableV2.from_table_name(stack, "Table", "orders")

    with refused("Warehouse needs each item's changes in order"):
        StreamConsumer(stack, "Load", table=table, handler=warehouse(stack), kinesis_stream=stream)


def test_a_filter_that_would_leave_stale_rows_is_refused(stack):
    with refused("use Warehouse(where=...)"):
        orders(stack, warehouse(stack), filters=[{"eventName": ["INSERT"]}])


def test_a_schedule_tells_the_loader_to_sweep_its_bucket(stack):
    loader = orders(stack, warehouse(stack)).consumer.node.find_child("Loader")

    (rule,) = [v for name, v in resources(stack, "AWS::Events::Rule").items() if "Sweep" in name]
    assert rule["Properties"]["ScheduleExpression"] == "rate(15 minutes)"
    (target,) = rule["Properties"]["Targets"]
    assert target["Arn"] == stack.resolve(loader.queue.queue_arn)
    assert target["InputTransformer"] == {
        "InputPathsMap": {"time": "$.time"},
        "InputTemplate": stack.resolve(f'{{"sweep":"{loader.bucket.bucket_name}","time":<time>}}'),
    }
