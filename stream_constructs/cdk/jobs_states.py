"""The states of a job. `operations/jobs/in_aws.py` has the tasks that they call."""

from collections.abc import Sequence

from aws_cdk import Duration
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_stepfunctions as sfn
from aws_cdk import aws_stepfunctions_tasks as tasks
from constructs import Construct

from stream_constructs.protocol.jobs import MOST_WORKERS, WORKER_SECONDS, Task

_RETRIES = 6  # about five minutes


def define_states(
    scope: Construct, worker: lambda_.IFunction, manifests: Sequence[str]
) -> sfn.IChainable:
    """Return a loop that hands out tasks, and runs a shift of workers on them, until all are done.

    Args:
        manifests: The consumer's and then any relay's, as JSON. They may be too long for the
            worker's environment.
    """

    def call(id: str, task: Task, execution: str, **more: object) -> tasks.LambdaInvoke:
        payload = {"task": task.value, "manifests": manifests, "execution.$": execution, **more}
        state = tasks.LambdaInvoke(
            scope,
            id,
            lambda_function=worker,
            payload=sfn.TaskInput.from_object({**payload, "state.$": "$"}),
            payload_response_only=True,
            retry_on_service_exceptions=False,
            task_timeout=sfn.Timeout.duration(Duration.seconds(WORKER_SECONDS + 60)),
        )
        state.add_retry(
            errors=[sfn.Errors.TASKS_FAILED, sfn.Errors.TIMEOUT],
            interval=Duration.seconds(5),
            max_attempts=_RETRIES,
        )
        return state

    def wait(id: str) -> sfn.Wait:
        return sfn.Wait(scope, id, time=sfn.WaitTime.seconds_path("$.seconds"))

    def next_is(value: str) -> sfn.Condition:
        return sfn.Condition.string_equals("$.next", value)

    # A worker is an execution of its own, so it is told the job's.
    step = call("Step", Task.WORK, "$.execution")
    step.add_catch(call("Give up", Task.GIVE_UP, "$.execution"), result_path="$.error")
    step.next(
        sfn.Choice(scope, "More to do?")
        .when(next_is("continue"), step)
        .when(next_is("wait"), wait("Wait for its turn").next(step))
        .otherwise(sfn.Succeed(scope, "Shift over"))
    )
    shift = sfn.DistributedMap(
        scope,
        "Workers",
        items_path="$.workers",
        max_concurrency=MOST_WORKERS,
        result_path=sfn.JsonPath.DISCARD,
    ).item_processor(step)

    failed = sfn.Fail(scope, "Failed", error="JobFailed", cause_path="$.cause")
    abandon = call("Abandon", Task.ABANDON, "$$.Execution.Id")
    abandon.next(failed)
    broken = sfn.Fail(scope, "Worker broken", error="JobFailed", cause_path="$.error.Cause")
    abandon.add_catch(broken, result_path="$.error")
    given = {"input.$": "$$.Execution.Input"}
    coordinate = call("Coordinate", Task.COORDINATE, "$$.Execution.Id", **given)
    coordinate.add_catch(abandon, result_path="$.error")
    shift.add_catch(abandon, result_path="$.error")
    coordinate.next(
        sfn.Choice(scope, "What next?")
        .when(next_is("work"), shift.next(coordinate))
        .when(next_is("wait"), wait("Wait").next(coordinate))
        .when(next_is("done"), sfn.Succeed(scope, "Done", output_path="$.done"))
        .otherwise(failed)
    )
    begin = sfn.Pass(scope, "Begin", result=sfn.Result.from_object({"done": {}}))
    return sfn.Chain.start(begin.next(coordinate))
