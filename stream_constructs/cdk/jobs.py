"""A state machine and a worker that run a consumer's backfills and verifies inside AWS."""

from collections.abc import Callable
from dataclasses import replace

from aws_cdk import ArnFormat, Duration, Stack, Token
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from stream_constructs.cdk.access.compliance import acknowledge, wildcard_finding
from stream_constructs.cdk.access.permissions import Permissions
from stream_constructs.cdk.access.role_policy import attach_policy
from stream_constructs.cdk.binding import Binding
from stream_constructs.cdk.function.code import library_code
from stream_constructs.cdk.function.python_function import PythonFunction
from stream_constructs.cdk.jobs_states import define_states
from stream_constructs.protocol import jobs as protocol
from stream_constructs.protocol.manifest import Manifest

_LEAST_MINUTES_BETWEEN_VERIFIES = 60
_EXECUTIONS = "The executions' names are not known in advance."


class Jobs(Construct):
    """What `StreamConsumer.add_jobs` creates.

    Attributes:
        state_machine: Each execution is one run of a job. A pipeline may start one.
        worker: The function that reads the table and invokes the consumer's.
    """

    def __init__(
        self,
        binding: Binding,
        manifest: Manifest,
        allow_worker: Callable[[Permissions], None],
        *,
        relay: Manifest | None,
        verify_every: Duration | None,
        verify_rate: int | None,
    ) -> None:
        _check(binding, manifest, verify_every, verify_rate)
        super().__init__(binding.scope, "Jobs")
        created = PythonFunction(
            self,
            "Worker",
            code=library_code("jobs", also=("operations", "follow")),
            options={
                "memory_size": protocol.WORKER_MEGABYTES,
                "timeout": Duration.seconds(protocol.WORKER_SECONDS),
            },
            removal_policy=binding.removal_policy,
        )
        self.worker: lambda_.IFunction = created.function
        # The CDK's own grants would let the machine invoke every version of the worker too.
        role = iam.Role(self, "Role", assumed_by=iam.ServicePrincipal("states.amazonaws.com"))
        manifests = [replace(each, alarms=[]).to_json() for each in (manifest, relay) if each]
        states = define_states(self, self.worker, manifests)
        self.state_machine: sfn.StateMachine = sfn.StateMachine(
            self,
            "StateMachine",
            definition_body=sfn.DefinitionBody.from_chainable(states),
            role=role.without_policy_updates(),
        )
        history = "Step Functions keeps each execution's history, and the worker has its own logs."
        rules = "AwsSolutions-SF1", "AwsSolutions-SF2", "Serverless-StepFunctionStateMachineXray"
        acknowledge(self.state_machine, dict.fromkeys(rules, history))
        self._allow_machine(Permissions(attach_policy(self, "Policy", role)))
        permissions = Permissions(attach_policy(created, "Policy", created.role))
        allow_worker(permissions)
        self._allow_executions(permissions, "states:DescribeExecution", "states:StopExecution")

        self._alarms = [
            binding.alarms.add(
                "JobFailed",
                self.state_machine.metric_failed(),
                broke="A backfill, verify or repair failed.",
                recovers=False,
            )
        ]
        if verify_every:
            self._schedule(binding, manifest, verify_every, verify_rate)

    def _allow_operating(self, permissions: Permissions) -> None:
        machine = self.state_machine.state_machine_arn
        permissions.allow(["states:ListExecutions", "states:StartExecution"], [machine])
        self._allow_executions(permissions, "states:DescribeExecution")
        permissions.allow(["cloudwatch:DescribeAlarms"], [each.alarm_arn for each in self._alarms])

    def _allow_machine(self, permissions: Permissions) -> None:
        permissions.allow(["lambda:InvokeFunction"], [self.worker.function_arn])
        # The CDK grants what a Distributed Map needs, but not on the names of its own workers.
        self._allow_executions(
            permissions, "states:DescribeExecution", "states:StopExecution", names="/*"
        )
        granted = self.state_machine.node.find_child("DistributedMapPolicy")
        assert isinstance(granted, iam.Policy)
        arns = (each["Resource"] for each in Stack.of(self).resolve(granted.document)["Statement"])
        acknowledge(granted, dict.fromkeys(map(wildcard_finding, arns), _EXECUTIONS))

    def _allow_executions(self, permissions: Permissions, *actions: str, names: str = ":*") -> None:
        executions = Stack.of(self).format_arn(
            service="states",
            resource="execution",
            resource_name=self.state_machine.state_machine_name,
            arn_format=ArnFormat.COLON_RESOURCE_NAME,
        )
        permissions.allow(actions, [f"{executions}{names}"], wildcard_reason=_EXECUTIONS)

    def _schedule(
        self, binding: Binding, manifest: Manifest, every: Duration, rate: int | None
    ) -> None:
        given = {"operation": "verify", "scheduled": True, **({"rate": rate} if rate else {})}
        start = targets.SfnStateMachine(
            self.state_machine, input=events.RuleTargetInput.from_object(given)
        )
        policies = [each for each in self.node.find_all() if isinstance(each, iam.Policy)]
        rule = events.Rule(self, "Schedule", schedule=events.Schedule.rate(every), targets=[start])
        rule.node.add_dependency(*policies)  # it may fire as soon as it exists
        acknowledge(rule, {"Serverless-EventBusDLQ": "The next verify makes up for a missed one."})
        drift = cloudwatch.Metric(
            namespace=protocol.NAMESPACE,
            metric_name=protocol.DRIFT_METRIC,
            dimensions_map={protocol.DIMENSION: manifest.mapping},
            statistic="Maximum",
        )
        self._alarms.append(
            binding.alarms.add(
                "Drift",
                drift,
                broke="A scheduled verify found that the copy differs from the table.",
                command="verify --repair",
                recovers=False,
            )
        )


def _check(binding: Binding, manifest: Manifest, every: Duration | None, rate: int | None) -> None:
    if binding.scope.node.try_find_child("Jobs"):
        raise binding.error("has jobs already; call add_jobs once")
    if manifest.no_backfill and not manifest.mirrored:
        raise binding.error(f"add_jobs has nothing to run: no backfill, as {manifest.no_backfill}")
    if every is None:
        if rate is not None:
            raise binding.error("verify_rate is for the schedule; set verify_every too")
        return
    if not isinstance(every, Duration):
        raise binding.error(f"verify_every must be a Duration, got {every!r}")
    if not manifest.mirrored:
        raise binding.error("verify_every needs a handler that keeps a copy which can be verified")
    if not every.is_unresolved():
        minutes = every.to_minutes(integral=False)
        if minutes < _LEAST_MINUTES_BETWEEN_VERIFIES or minutes % 1:
            raise binding.error(
                "verify_every must be whole minutes, and an hour or more, "
                f"got {every.to_human_string()}"
            )
    if rate is not None and not (
        isinstance(rate, int | float) and (Token.is_unresolved(rate) or rate >= 1)
    ):
        raise binding.error(f"verify_rate must be at least 1, got {rate!r}")
