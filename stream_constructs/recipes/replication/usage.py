"""What `Replication` adds to the bill."""

from aws_cdk import aws_dynamodb as dynamodb

from stream_constructs.cdk.known import path_of
from stream_constructs.protocol.usage import Footprint, Usage


def footprint(target: dynamodb.ITable) -> Footprint:
    return Footprint(
        usage=[Usage(price="write_unit", table=path_of(target), items=1, kept_per_item=True)],
        batch_ms=11,
        change_ms=0.08,
    )
