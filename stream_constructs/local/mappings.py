"""Taking the stream mappings over from MiniStack, whose own poller loses reported failures."""

from __future__ import annotations

import re
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stream_constructs.local.alarms import LocalAlarms
from stream_constructs.local.kinesis_feed import KinesisFeed
from stream_constructs.local.observer import Observer
from stream_constructs.local.patches.left_out import is_left_out
from stream_constructs.local.poller import Poller
from stream_constructs.local.resources import Resource, resources_of
from stream_constructs.local.roles import add_implied_actions
from stream_constructs.local.sources import construct_path
from stream_constructs.local.stream_thread import StreamThread
from stream_constructs.operations.deployed.aws import Aws
from stream_constructs.operations.deployed.stacks import all_stacks, manifests_of
from stream_constructs.protocol.manifest import Manifest
from stream_constructs.sdk import services

if TYPE_CHECKING:
    from types_boto3_cloudformation.type_defs import StackTypeDef

Properties = dict[str, Any]


class Mappings:
    """Keeps a poller running for each stream mapping in the deployed stacks, and their alarms.

    Args:
        folder: The emulator's.

    Attributes:
        pollers: By their mappings' UUIDs.
    """

    def __init__(self, observer: Observer, folder: Path) -> None:
        self.pollers: dict[str, Poller] = {}
        self._observer = observer
        self._folder = folder
        self._alarms: dict[Aws, LocalAlarms] = {}
        self._feeds: dict[tuple[str, str], KinesisFeed] = {}
        self._declared: dict[str, dict[str, Properties]] = {}
        self._versions: dict[str, object] = {}
        self._left_out: set[tuple[str, str]] = set()
        self._held_back: set[str] = set()
        self._lock = threading.Lock()

    def refresh(self, clouds: list[Aws]) -> None:
        """Start, reconfigure and stop pollers to match the stacks in these environments."""
        with self._lock:
            standing: set[str] = set()
            for aws in clouds:
                stacks = {stack["StackId"]: stack for stack in all_stacks(aws)}
                standing |= stacks.keys()
                changed = [
                    stack
                    for id, stack in stacks.items()
                    if stack["StackStatus"].endswith("_COMPLETE")
                    and _version(stack) != self._versions.get(id)
                ]
                if changed:
                    add_implied_actions(aws)
                for stack in changed:
                    self._follow(aws, stack)
                    self._versions[stack["StackId"]] = _version(stack)
            for gone in self._declared.keys() - standing:
                for uuid in self._declared.pop(gone):
                    self._drop(uuid)

    def hold_back(self, function_arns: set[str]) -> None:
        self._held_back = function_arns

    def _is_held_back(self, function_arn: str) -> bool:
        return ":".join(function_arn.split(":")[:7]) in self._held_back

    def evaluate_alarms(self) -> None:
        """Let a minute pass for the alarms."""
        with self._lock:
            for poller in self.pollers.values():
                if poller.enabled:
                    poller.report("PolledEventCount", 0, time.time())
            for alarms in self._alarms.values():
                alarms.evaluate()

    def wait_until_idle(self, timeout: float) -> None:
        """Return once no stream has unread records, even those that handlers' writes made."""
        since = time.monotonic()
        give_up = since + timeout
        while True:
            threads = self._threads()
            busy = [thread.name for thread in threads if thread.idle_at <= since]
            if not busy:
                busy = [thread.name for thread in threads if thread.busy_at >= since]
                if not busy:
                    return
                since = time.monotonic()
            if time.monotonic() > give_up:
                raise TimeoutError(f"{', '.join(busy)} still busy after {timeout} seconds")
            time.sleep(0.02)

    def stop(self) -> None:
        for thread in self._threads():
            thread.stopping.set()

    def _threads(self) -> list[StreamThread]:
        return [*self.pollers.values(), *self._feeds.values()]

    def _drop(self, uuid: str) -> None:
        if poller := self.pollers.pop(uuid, None):
            poller.stopping.set()

    def _follow(self, aws: Aws, stack: StackTypeDef) -> None:
        lambda_ = aws.client(services.LAMBDA)
        manifests = {
            manifest.mapping: manifest
            for manifest in manifests_of(stack)
            if isinstance(manifest, Manifest)
        }
        before = self._declared.get(stack["StackId"], {})
        resources = resources_of(aws, stack["StackId"])
        self._tell_of_left_out(stack, resources)
        now = _declared(resources, "AWS::Lambda::EventSourceMapping")
        alarms = self._alarms.setdefault(aws, LocalAlarms(aws, self._observer, self._folder))
        for name, properties in _declared(resources, "AWS::CloudWatch::Alarm").items():
            alarms.declare(name, properties)
        for uuid in before.keys() - now.keys():
            self._drop(uuid)
        for uuid, properties in now.items():
            mapping: dict[str, Any] = dict(lambda_.get_event_source_mapping(UUID=uuid))
            service = mapping["EventSourceArn"].split(":")[2]
            if service not in ("dynamodb", "kinesis"):
                continue
            mapping["Enabled"] = properties.get("Enabled", True)
            manifest = manifests.get(uuid)
            if uuid not in self.pollers:
                name = manifest.name if manifest else mapping["FunctionArn"].split(":")[6]
                self.pollers[uuid] = Poller(
                    aws, name, mapping, self._observer, alarms, self._is_held_back
                )
                self.pollers[uuid].start()
            elif before.get(uuid) != properties:
                self.pollers[uuid].configure(mapping)
            if manifest and service == "kinesis" and not manifest.relay:
                self._feed(aws, manifest.table, mapping["EventSourceArn"])
        self._declared[stack["StackId"]] = now

    def _tell_of_left_out(self, stack: StackTypeDef, resources: list[Resource]) -> None:
        for each in resources:
            if is_left_out(each.id) and (stack["StackId"], each.id) not in self._left_out:
                self._left_out.add((stack["StackId"], each.id))
                path = construct_path(each.definition) or f"{stack['StackName']}/{each.logical_id}"
                self._observer.left_out(re.sub("/(Resource|Default)$", "", path), each.type)

    def _feed(self, aws: Aws, table: str, kinesis_arn: str) -> None:
        own = (
            aws.client(services.DYNAMODB)
            .describe_table(TableName=table)["Table"]
            .get("LatestStreamArn")
        )
        if own and (own, kinesis_arn) not in self._feeds:
            self._feeds[own, kinesis_arn] = KinesisFeed(aws, own, kinesis_arn, self._observer)
            self._feeds[own, kinesis_arn].start()


def _version(stack: StackTypeDef) -> object:
    return stack.get("LastUpdatedTime"), stack["StackStatus"]


def _declared(resources: list[Resource], type: str) -> dict[str, Properties]:
    """Return the template's properties for each resource of a type, by its physical ID."""
    return {each.id: each.definition["Properties"] for each in resources if each.type == type}
