import json

import pytest
from aws_cdk import Duration
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam

from stream_constructs import StreamTable, recipes
from stream_constructs.protocol.manifest import read_manifest
from tests.support.cdk import (
    nag_findings,
    properties,
    refused,
    resources,
    table_props,
)


@pytest.fixture
def consumer(stack):
    copy = dynamodb.Table.from_table_name(stack, "Copy", "copy")
    handler = recipes.Replication(copy)
    return StreamTable(stack, "Orders", table_props=table_props(), handler=handler).consumer


def test_it_passes_cdk_nag_and_keeps_the_consumers_short_name(app, stack, consumer):
    jobs = consumer.add_jobs(verify_every=Duration.days(7), verify_rate=5000)
    manifest = read_manifest(consumer.node.find_child("Manifest").value, "")
    assert (manifest.name, manifest.jobs) == ("Shop/Orders", jobs.state_machine.state_machine_arn)
    assert len(manifest.alarms) == len(consumer.alarms)
    assert {"JobFailed", "Drift"} <= consumer.alarms.keys()
    assert [each for each in nag_findings(app) if "/Jobs/" in each] == []
    rules = resources(stack, "AWS::Events::Rule").values()
    (rule,) = (each["Properties"] for each in rules if "ScheduleExpression" in each["Properties"])
    assert rule["ScheduleExpression"] == "rate(7 days)"
    given = json.loads(rule["Targets"][0]["Input"])
    assert given == {"operation": "verify", "scheduled": True, "rate": 5000}


def test_an_operator_may_start_jobs_and_the_worker_writes_to_no_table(stack, consumer):
    consumer.add_jobs()
    consumer.grant_operate(iam.Role.from_role_name(stack, "OnCall", "on-call"))
    assert "states:StartExecution" in str(properties(stack, "AWS::IAM::ManagedPolicy"))
    policies = resources(stack, "AWS::IAM::Policy")
    (policy,) = (str(each) for name, each in policies.items() if "JobsWorker" in name)
    assert "dynamodb:Query" in policy
    assert not any(f"dynamodb:{verb}" in policy for verb in ("Put", "Update", "Delete", "BatchW"))
    assert "Drift" not in consumer.alarms


def test_misuse_is_refused(stack, consumer):
    for options, message in (
        ({"verify_every": 7}, "verify_every must be a Duration"),
        ({"verify_every": Duration.minutes(5)}, "an hour or more"),
        ({"verify_rate": 5}, "set verify_every too"),
        ({"verify_every": Duration.days(1), "verify_rate": 0}, "verify_rate must be at least 1"),
    ):
        with refused(message):
            consumer.add_jobs(**options)
    consumer.add_jobs()
    with refused("call add_jobs once"):
        consumer.add_jobs()
    log = StreamTable(stack, "Log", table_props=table_props(), handler=recipes.ChangeLog())
    with refused("verify_every needs a handler that keeps a copy"):
        log.consumer.add_jobs(verify_every=Duration.days(1))
    with refused("add_jobs has nothing to run"):
        log.add_relay().reader.add_jobs()


def test_a_worker_can_see_its_consumers_relay(stack):
    copy = dynamodb.Table.from_table_name(stack, "Copy", "copy")
    relay = StreamTable(stack, "Orders", table_props=table_props()).add_relay()
    relay.add_consumer("Copy", handler=recipes.Replication(copy)).add_jobs()
    mapping = stack.get_logical_id(relay.reader.mapping.node.default_child)
    policies = resources(stack, "AWS::IAM::Policy")
    (policy,) = (each for name, each in policies.items() if "JobsWorker" in name)
    assert mapping in str(policy)
    assert mapping in str(properties(stack, "AWS::StepFunctions::StateMachine"))
