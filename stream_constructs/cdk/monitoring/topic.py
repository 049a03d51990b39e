"""A topic that CloudWatch can really publish to. If it cannot, alarms fail without a sound."""

import jsii
from aws_cdk import Aspects, IAspect, Resource, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sns as sns
from constructs import Construct, IConstruct

from stream_constructs.cdk.errors import ConfigurationError, warn
from stream_constructs.cdk.known import Location, location_of, path_of, stack_of
from stream_constructs.cdk.source.table_facts import differ

_PREPARED = "stream-constructs:alarm-topic"
_CLOUDWATCH = iam.ServicePrincipal("cloudwatch.amazonaws.com")


class AlarmTopic(sns.Topic):
    """A topic that admits the alarms of its own account.

    It is not encrypted: CloudWatch cannot use SNS's own key, a customer key costs more than all the
    alarms together, and the messages hold no item data.
    """

    def __init__(self, scope: Construct, id: str, location: Location) -> None:
        super().__init__(scope, id, enforce_ssl=True)
        self.location = location
        self.add_to_resource_policy(
            _for_cloudwatch(location.account, ["sns:Publish"], self.topic_arn)
        )


def prepare_topic(consumer: Construct, topic: sns.ITopic) -> None:
    """Open the user's topic and its key to CloudWatch, or refuse a topic that cannot work."""
    account, region = location_of(stack_of(consumer))
    there = topic.location if isinstance(topic, AlarmTopic) else topic.env
    argument = f"alarms.topic {path_of(topic)}"
    if topic.fifo:
        raise ConfigurationError(
            consumer, f"{argument} is a FIFO topic, which alarms cannot notify; use a standard one"
        )
    if differ(there.region, region):
        raise ConfigurationError(
            consumer, f"{argument} is in {there.region}; alarms need a topic in {region}"
        )
    key = topic.master_key
    if key and key.key_arn.endswith("alias/aws/sns"):
        raise ConfigurationError(
            consumer,
            f"{argument} is encrypted with alias/aws/sns, which CloudWatch may not use; "
            "give it a customer managed key, or none",
        )
    if key and not Resource.is_owned_resource(key):
        warn(
            consumer,
            "importedTopicKey",
            f"{argument} has an imported key; no alarm will arrive unless the key's policy allows "
            "cloudwatch.amazonaws.com to call kms:Decrypt and kms:GenerateDataKey*",
        )
    foreign = differ(account, there.account)
    if isinstance(topic, AlarmTopic) and not foreign:
        return
    mark = account if foreign else True
    if any(entry.type == _PREPARED and entry.data == mark for entry in topic.node.metadata):
        return
    topic.node.add_metadata(_PREPARED, mark)
    owner = account if foreign else stack_of(topic).account
    if isinstance(key, kms.Key | kms.Alias):
        key.add_to_resource_policy(
            _for_cloudwatch(owner, ["kms:Decrypt", "kms:GenerateDataKey*"], "*")
        )
    if isinstance(topic, sns.Topic):
        publish = _for_cloudwatch(owner, ["sns:Publish"], topic.topic_arn)
        if foreign:
            topic.add_to_resource_policy(publish)
        else:
            Aspects.of(topic).add(_ExtendPolicies(topic, publish))


def _for_cloudwatch(account: str, actions: list[str], resource: str) -> iam.PolicyStatement:
    return iam.PolicyStatement(
        principals=[_CLOUDWATCH],
        actions=actions,
        resources=[resource],
        conditions={"StringEquals": {"aws:SourceAccount": account}},
    )


@jsii.implements(IAspect)
class _ExtendPolicies:
    """Adds a statement to the topic's policy, if by synthesis it has one.

    SNS's default policy admits the account's alarms. Any other replaces it, so creating one here
    could shut out services that the user relies on.
    """

    def __init__(self, topic: sns.Topic, statement: iam.PolicyStatement) -> None:
        self._topic = topic
        self._statement = statement

    def visit(self, node: IConstruct) -> None:
        if node is not self._topic:
            return
        stack = Stack.of(node)
        arn = stack.resolve(self._topic.topic_arn)
        for policy in stack.node.find_all():
            if isinstance(policy, sns.TopicPolicy):
                resource = policy.node.default_child
                assert isinstance(resource, sns.CfnTopicPolicy)
                if arn in stack.resolve(resource.topics):
                    # SNS wants an ID on every statement.
                    policy.document.add_statements(self._statement.copy(sid="CloudWatchAlarms"))
