"""Putting each of an app's resources on the bill, or on the list of what is left out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from stream_constructs.operations.check.comparison import chosen
from stream_constructs.operations.check.resources import Resource
from stream_constructs.operations.check.stacks import Stack
from stream_constructs.operations.cost import consumers, streams
from stream_constructs.operations.cost.app import TABLES, App, number
from stream_constructs.operations.cost.bill import Bill, Tally
from stream_constructs.operations.cost.tables import TableCost
from stream_constructs.operations.cost.traffic import Traffic
from stream_constructs.operations.cost.workload import (
    HOURS_IN_A_MONTH,
    SECONDS_IN_A_MONTH,
    Workload,
)
from stream_constructs.operations.errors import OperationError
from stream_constructs.protocol.manifest import SWEEPER_ID
from stream_constructs.protocol.prices import Prices

_ALWAYS_LEFT_OUT = (
    "The free tier, discounts, tax, data transfer and requests to KMS.",
    "Retries, dead letters, backfills, backups, stored logs and custom metrics.",
    "The sweeps for overlooked dead letters, which cost a few cents a consumer.",
    "What a recipe's where, keep or omit saves.",
)
# These cost nothing of themselves.
_FREE_SERVICES = ("ApplicationAutoScaling", "CDK", "CloudFormation", "DAX", "IAM", "Logs")
_FREE_ENDINGS = (
    *("Policy", "Permission", "Association", "Attachment", "Subscription", "Alias", "Version"),
    *("::VPC", "Subnet", "SubnetGroup", "ParameterGroup", "Route", "RouteTable", "InternetGateway"),
    *("SecurityGroup", "SecurityGroupIngress", "SecurityGroupEgress", "EventSourceMapping"),
    "DynamoDBReplica",
)
# Under a consumer, its handler's footprint covers these.
_PAID_BY_THE_REQUEST = (
    *("Lambda", "S3", "SQS", "SNS", "Events", "Kinesis", "KinesisFirehose", "Bedrock"),
    "StepFunctions",
)
_SQS_POLLS_A_SECOND = 5 / 20  # Lambda keeps five long polls open


def estimate(
    stacks: Sequence[Stack], workload: Workload, prices: Prices, only: Sequence[str] = ()
) -> Bill:
    """Estimate a month of an app.

    Args:
        only: Paths or names of the stacks to bill, with `*` for any text. Default: all.
    """
    billed = {stack.path for stack in chosen(stacks, only)}
    try:
        app = App(stacks)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise OperationError(f"cannot read the assembly ({error!r}); run `cdk synth`") from None
    by_name = prices.by_name()
    busy = _Account(app, workload, by_name)
    idle = _Account(app, replace(workload, changes_per_second=0, reads_per_second=0), by_name)
    parts = [
        tally.priced(by_name, idle.tallies[key])
        for key, tally in sorted(busy.tallies.items())
        if tally.stack in billed
    ]
    left_out = list(_ALWAYS_LEFT_OUT)
    imported = {
        c.table for c in app.consumers if c.mapping.address[0] in billed
    } - app.tables.keys()
    if imported:
        left_out.append(f"Tables that the app only imports: {', '.join(sorted(imported))}.")
    if types := Counter(each.type for each in busy.unpriced if each.address[0] in billed):
        counts = (f"{count} {type}" for type, count in sorted(types.items()))
        left_out.append(f"The app's other resources: {', '.join(counts)}.")
    if unreadable := ["/".join(each) for each in app.inventory.unreadable if each[0] in billed]:
        left_out.append(f"Nested stacks with no template here: {', '.join(sorted(unreadable))}.")
    return Bill(
        dollars=sum(part.dollars for part in parts),
        idle_dollars=sum(part.idle_dollars for part in parts),
        parts=parts,
        left_out=left_out,
    )


class _Account:
    """A tally for each part of an app, under one workload."""

    def __init__(self, app: App, workload: Workload, prices: Mapping[str, float]) -> None:
        self._app, self._prices = app, prices
        self._traffic = traffic = Traffic(app, workload)
        self.tallies: dict[tuple[str, str], Tally] = {}
        self.unpriced: list[Resource] = []
        self._owners: dict[str, Tally] = {}
        for consumer in app.consumers:
            manifest = consumer.manifest
            path, kind = (
                (manifest.name, "relay") if manifest.is_relay else (manifest.path, "consumer")
            )
            tally = self._tally(path, kind, consumer.mapping)
            self._owners[manifest.path] = tally
            consumers.add_consumer(tally, consumer, traffic.consumers[manifest.path], workload)
            if stream := streams.stream_of(app, consumer):
                flow = streams.flow_into(app, traffic, stream)
                streams.add_reader(tally, stream, flow, fanned_out=bool(manifest.relay))
            elif manifest.relay:
                tally.notes.append("The relay's stream is imported, and left out.")
        for cluster in app.inventory.of_type("AWS::DAX::Cluster"):
            self._add_cache(cluster)
        for resource in app.inventory.resources.values():
            self._add(resource)

    def _add_cache(self, cluster: Resource) -> None:
        path = self._app.path_of(cluster).removesuffix("/Cluster")
        self._owners[path] = tally = self._tally(path, "cache", cluster)
        hours = number(cluster.get("ReplicationFactor"), 1) * HOURS_IN_A_MONTH
        tally.add("Nodes", self._app.text_of(cluster.get("NodeType")), hours)
        tally.notes.append("Give only the reads that miss the cache as the tables' reads.")

    def _add(self, resource: Resource) -> None:
        app, type, path = self._app, resource.type, self._app.path_of(resource)
        owner = self._owner_of(path)

        def tally() -> Tally:
            return owner or self._tally(resource.address[0], "stack", resource)

        if type in TABLES:
            cost = TableCost(app, resource, self._traffic.tables[path])
            cost.add_to(self._tally(path, "table", resource), self._prices)
        elif type == streams.STREAM:
            relay = self.tallies.get((path.removesuffix("/Stream"), "relay"))
            flow = streams.flow_into(app, self._traffic, resource)
            streams.add_stream(relay or self._tally(path, "stream", resource), resource, flow)
        elif type == "AWS::CloudWatch::Alarm":
            metrics = sum("MetricStat" in each for each in resource.members("Metrics"))
            tally().add("Alarms", "alarm_month", metrics or 1)
        elif type == "AWS::CloudWatch::Dashboard":
            tally().add("Dashboard", "dashboard_month", 1)
        elif resource.get("ProvisionedConcurrencyConfig"):
            consumers.add_warm_copies(
                tally(), resource, app.referred_to(resource.get("FunctionName"))
            )
        elif owner and type == "AWS::Lambda::EventSourceMapping":
            source = app.referred_to(resource.get("EventSourceArn"))
            if source and source.type == "AWS::SQS::Queue":
                owner.add("Polling", "sqs_request", _SQS_POLLS_A_SECOND * SECONDS_IN_A_MONTH)
        else:
            service = type.split("::")[1]
            is_free = service in _FREE_SERVICES or type.endswith(_FREE_ENDINGS)
            is_ours = owner or f"/{SWEEPER_ID}" in path
            if not is_free and not (is_ours and service in _PAID_BY_THE_REQUEST):
                self.unpriced.append(resource)

    def _owner_of(self, path: str) -> Tally | None:
        while path and path not in self._owners:
            path = path.rpartition("/")[0]
        return self._owners.get(path)

    def _tally(self, path: str, kind: str, resource: Resource) -> Tally:
        return self.tallies.setdefault((path, kind), Tally(path, kind, resource.address[0]))
