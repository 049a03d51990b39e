"""Keeping the `DeadLetters` alarm true when S3's own announcements fall short."""

import json
from collections.abc import Callable
from functools import cache
from itertools import count

import jsii
from aws_cdk import Aspects, Duration, IAspect, RemovalPolicy, Stack
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from constructs import Construct, IConstruct

from stream_constructs.cdk.access.compliance import acknowledge
from stream_constructs.cdk.access.role_policy import attach_policy
from stream_constructs.cdk.dead_letters import DeadLetters
from stream_constructs.cdk.function.code import InlineCode
from stream_constructs.cdk.function.python_function import PythonFunction
from stream_constructs.cdk.known import node_of
from stream_constructs.cdk.monitoring.alarms import Alarms
from stream_constructs.cdk.monitoring.metrics import function_metric
from stream_constructs.protocol.manifest import SWEEPER_ID
from stream_constructs.runtime.ledger import DEAD_LETTER_PREFIX

_MINUTES = 15
_PATIENCE_MINUTES = 120  # a long deployment may create the schedule well after the alarm
_SETTINGS = {"prefix": DEAD_LETTER_PREFIX, "overdue_seconds": 300}
_MOST_CONSUMERS = 30  # a rule's input holds 8,192 characters


def sweep_for(stack: Stack, dead_letters: DeadLetters, alarms: Alarms) -> None:
    """Have the stack's sweeper watch some dead letters, and create it if need be.

    A new one's alarm joins the given ones, and so tells their topic.
    """
    for number in count():
        id = f"{SWEEPER_ID}{number or ''}"
        sweeper = node_of(stack).try_find_child(id) or _Sweeper(stack, id, dead_letters, alarms)
        assert isinstance(sweeper, _Sweeper)
        if sweeper.has_room:
            sweeper.watch(dead_letters)
            return


class _Sweeper(Construct):
    """A scheduled function that tops up each queue to one message for each waiting letter.

    S3 announces nothing in a bucket's first five minutes, and a message lasts only 14 days.
    """

    def __init__(self, scope: Construct, id: str, first: DeadLetters, alarms: Alarms) -> None:
        super().__init__(scope, id)
        created = PythonFunction(
            self,
            "Function",
            code=InlineCode("sweeper"),
            options={"memory_size": 256, "timeout": Duration.minutes(10)},
            removal_policy=RemovalPolicy.DESTROY,
        )
        self._function_arn = created.function.function_arn
        self._consumers: list[tuple[str, str]] = []
        self._listing = iam.PolicyStatement(actions=["s3:ListBucket"])
        self._announcing = iam.PolicyStatement(
            actions=["sqs:GetQueueAttributes", "sqs:SendMessage"]
        )
        policy = attach_policy(self, "Policy", created.role)
        # The L1, since its input grows with each consumer.
        self._rule = events.CfnRule(
            self, "Schedule", schedule_expression=f"rate({_MINUTES} minutes)"
        )
        created.function.add_permission(
            "Schedule",
            principal=iam.ServicePrincipal("events.amazonaws.com"),
            source_arn=self._rule.attr_arn,
        )
        alarms._add_for_schedule(
            self,
            "Sweeper",
            function_metric(created.function, "Errors", "Minimum"),
            broke="its stack's sweeper keeps failing or is not being run, so a dead letter may "
            f"raise no alarm. Read the logs of {id}/Function.",
            minutes=_PATIENCE_MINUTES,
        )
        rules = "LambdaAsyncFailureDestination", "LambdaDLQ", "EventBusDLQ"
        reason = "The next sweep makes up for one that failed."
        acknowledge(self, {f"Serverless-{rule}": reason for rule in rules})

        def finish_role() -> None:
            # Only now, since the report of `Role.customize_roles` copies a statement as it stands.
            policy.add_statements(self._listing, self._announcing)
            _treat_as_beside(created.role, first)

        Aspects.of(self._rule).add(_AtSynthesis(finish_role))

    @property
    def has_room(self) -> bool:
        return len(self._consumers) < _MOST_CONSUMERS

    def watch(self, dead_letters: DeadLetters) -> None:
        self._listing.add_resources(dead_letters.bucket_arn)
        self._announcing.add_resources(dead_letters.queue.queue_arn)
        self._consumers.append((dead_letters.bucket_name, dead_letters.queue_url))
        event = json.dumps(_SETTINGS | {"consumers": self._consumers})
        self._rule.targets = [
            events.CfnRule.TargetProperty(id="Sweep", arn=self._function_arn, input=event)
        ]


def _treat_as_beside(role: iam.IRole, construct: Construct) -> None:
    """Give a role what is applied around a construct of its stack, such as a boundary or a tag."""
    if resource := node_of(role).default_child:
        scopes = construct.node.scopes[len(Stack.of(construct).node.scopes) : -1]
        applied = (each for scope in scopes for each in Aspects.of(scope).applied)
        for each in sorted(applied, key=lambda each: each.priority):
            each.aspect.visit(resource)


@jsii.implements(IAspect)
class _AtSynthesis:
    def __init__(self, action: Callable[[], None]) -> None:
        self._once = cache(action)

    def visit(self, node: IConstruct) -> None:
        self._once()
