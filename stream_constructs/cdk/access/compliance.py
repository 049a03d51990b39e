"""Acknowledging cdk-nag findings on our own resources, without depending on cdk-nag."""

import json
from collections.abc import Mapping
from typing import Any

from aws_cdk import Validations
from constructs import IConstruct

from stream_constructs.cdk.known import node_of

_METADATA_KEY = Validations.ACKNOWLEDGED_RULES_METADATA_KEY


def acknowledge(resource: IConstruct, reasons: Mapping[str, str]) -> None:
    """Record why each finding, by its ID, does not apply to the resource or its children."""
    # One entry serves any number of findings, where `Validations.acknowledge` takes a stack trace
    # for each and rejects an ID that holds `::` more than once, as most ARNs do.
    node_of(resource).add_metadata(_METADATA_KEY, dict(reasons))


def wildcard_finding(resolved_arn: Any) -> str:
    """Return the ID of cdk-nag's finding for a policy resource, given as in the template."""
    return f"AwsSolutions-IAM5[Resource::{_flatten(resolved_arn)}]"


def _flatten(value: Any) -> str:
    match value:
        case {"Fn::Join": [separator, parts]}:
            return str(separator).join(map(_flatten, parts))
        case {"Fn::GetAtt": [resource, attribute]}:
            return f"<{resource}.{attribute}>"
        case {"Ref": name}:
            return f"<{name}>"
        case {"Fn::ImportValue": inner} | {"Fn::Sub": inner}:
            return _flatten(inner)
        case str():
            return value.replace("${", "<").replace("}", ">")
    return json.dumps(value, separators=(",", ":"))
