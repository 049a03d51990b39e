"""A private bucket that goes with its stack when asked to, whatever it holds."""

from typing import Any

from aws_cdk import RemovalPolicy
from aws_cdk import aws_s3 as s3
from constructs import Construct

_PRIVATE = s3.BlockPublicAccess.BLOCK_ALL


def private_bucket(
    scope: Construct, id: str, *, removal_policy: RemovalPolicy, **props: Any
) -> s3.Bucket:
    """Create a bucket. Whatever writes to it should depend on it, so as to be deleted first.

    Args:
        props: More of `s3.Bucket`'s arguments.
    """
    return s3.Bucket(
        scope,
        id,
        auto_delete_objects=removal_policy is RemovalPolicy.DESTROY,  # else it cannot be deleted
        block_public_access=_PRIVATE,
        enforce_ssl=True,
        removal_policy=removal_policy,
        **props,
    )
