"""Reading synthesized templates."""

import re

import pytest
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk.assertions import Annotations, Match, Template
from cdk_nag import AwsSolutionsChecks, ServerlessChecks

from stream_constructs import ConfigurationError
from stream_constructs.protocol.manifest import SWEEPER_ID


def key(name="pk", type=dynamodb.AttributeType.STRING):
    return dynamodb.Attribute(name=name, type=type)


def table_props(**props):
    return dynamodb.TablePropsV2(**{"partition_key": key(), **props})


def resources(stack, type):
    """Return the resources of a type by their logical IDs, but for those of the sweeper."""
    found = Template.from_stack(stack).find_resources(type)
    return {id: resource for id, resource in found.items() if not id.startswith(SWEEPER_ID)}


def properties(stack, type):
    """Return the properties of the stack's only resource of a type."""
    (resource,) = resources(stack, type).values()
    return resource.get("Properties", {})


def statements(stack):
    """Return the statements of every IAM policy, with actions and resources always as lists."""
    return [
        statement | {name: _listed(statement[name]) for name in ("Action", "Resource")}
        for type in ("AWS::IAM::Policy", "AWS::IAM::ManagedPolicy")
        for policy in resources(stack, type).values()
        for statement in policy["Properties"]["PolicyDocument"]["Statement"]
    ]


def beyond_notes(statements):
    """Leave out the grant on the runtime's notes, which every bundled function has."""
    return [each for each in statements if "/trouble/*" not in str(each["Resource"])]


def _listed(value):
    return value if isinstance(value, list) else [value]


def warnings(stack):
    """Return the text of this library's warnings."""
    found = Annotations.from_stack(stack).find_warning("*", Match.any_value())
    return [each.entry.data for each in found if "stream-constructs:" in str(each.entry.data)]


def warning_ids(stack):
    return re.findall(r"stream-constructs:(\w+)", " ".join(warnings(stack)))


def refused(message):
    return pytest.raises(ConfigurationError, match=re.escape(message))


def nag_findings(app):
    """Return what cdk-nag's AwsSolutions and Serverless packs find, as `rule: path` strings."""
    app.synth()
    return sorted(
        f"{violation.rule_name}: {resource.construct_path}"
        for pack in (AwsSolutionsChecks(), ServerlessChecks())
        for violation in pack.validate_scope(app).violations
        for resource in violation.violating_resources
    )
