import json
from typing import Any

from stream_constructs.operations.deployed.aws import Aws
from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.jobs.collecting import collecting_seldom
from stream_constructs.operations.jobs.in_aws import run_task
from stream_constructs.protocol.manifest import Manifest
from stream_constructs.protocol.typed import load

aws = Aws()


@collecting_seldom()
def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    # A new consumer each time, since a deployment may have changed its mapping or function.
    manifests = [load(Manifest, json.loads(each)) for each in event["manifests"]]
    consumer = Consumer(aws, manifests[0], manifests)
    return run_task(consumer, event, context.get_remaining_time_in_millis() / 1000)
