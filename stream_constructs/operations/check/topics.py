"""Harm to the topics that alarms notify. A new topic has none of the old one's subscribers."""

from collections.abc import Iterator

from stream_constructs.operations.check.findings import Finding, Hazard
from stream_constructs.operations.check.resources import Inventory, Resource
from stream_constructs.operations.check.storage import TOPIC, changed_properties
from stream_constructs.operations.check.wording import keep_logical_id, relocation
from stream_constructs.protocol.manifest import SWEEPER_ID

_ALARMS = ("AWS::CloudWatch::Alarm", "AWS::CloudWatch::CompositeAlarm")


def topic_findings(before: Inventory, after: Inventory) -> Iterator[Finding]:
    notified = _alarms_by_topic(after)
    for old, alarms in _alarms_by_topic(before).items():
        if new := after.resources.get(old.address):
            if changes := changed_properties(old, new):
                yield _loss(old, "; ".join(changes), "Undo the change to keep the topic.")
            continue
        heirs = [topic for topic, others in notified.items() if alarms & others]
        newcomers = [topic for topic in notified if topic.address not in before.resources]
        neighbours = [topic for topic in newcomers if topic.address[0] == old.address[0]]
        if successor := next(iter(heirs or neighbours), None):
            undo = keep_logical_id(old, successor)
            if successor.address in before.resources:
                undo = f"Make sure that its subscribers are on {successor.path} too."
            elif heirs and successor.address[:-1] == old.address[:-1]:
                undo = f"A table's topic is its first consumer's, so keep their order. Or: {undo}"
            yield _loss(old, f"the alarms' topic {relocation(old, successor)}", undo)
        elif alarms & after.resources.keys():
            cause = "the topic leaves the app, but its alarms stay"
            yield _loss(old, cause, "Put it back, unless they have another way to reach someone.")


def _alarms_by_topic(inventory: Inventory) -> dict[Resource, set[tuple[str, ...]]]:
    """Return the addresses of the alarms that notify each topic."""
    alarms: dict[Resource, set[tuple[str, ...]]] = {}
    for alarm in inventory.of_type(*_ALARMS):
        if alarm.address[-1].startswith(SWEEPER_ID):
            continue  # it passes to whichever consumer is first, and so ties no topic to another
        actions = alarm.get("AlarmActions")
        for topic in map(inventory.target, actions if isinstance(actions, list) else []):
            if topic and topic.type == TOPIC:
                alarms.setdefault(topic, set()).add(alarm.address)
    return alarms


def _loss(topic: Resource, cause: str, undo: str) -> Finding:
    return Finding(
        topic.path,
        Hazard.TOPIC_REPLACED,
        f"{cause}, so its subscribers stop getting alarms. Subscriptions made outside the app are "
        "lost, and each email address must confirm again",
        [
            undo,
            "Otherwise note who is subscribed, deploy, and subscribe them to the new topic.",
        ],
    )
