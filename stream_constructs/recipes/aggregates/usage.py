"""What `Aggregates` adds to the bill."""

from aws_cdk import aws_dynamodb as dynamodb

from stream_constructs.protocol.usage import Footprint, Usage

_ROW_BYTES = 200
_GROUPS_IN_A_BATCH = 20


def footprint(totals: dynamodb.ITable, contributions: dynamodb.ITable) -> Footprint:
    of_groups, of_items = totals.node.path, contributions.node.path
    return Footprint(
        usage=[
            Usage(price="read_unit", table=of_items, bytes=_ROW_BYTES),
            Usage(price="read_unit", table=of_items, bytes=_ROW_BYTES, most_per_batch=1),
            Usage(
                price="write_unit",
                table=of_items,
                bytes=_ROW_BYTES,
                transactional=True,
                kept_per_item=True,
            ),
            *(
                Usage(
                    price=price,
                    table=of_groups,
                    bytes=_ROW_BYTES,
                    most_per_batch=_GROUPS_IN_A_BATCH,
                    transactional=price == "write_unit",
                )
                for price in ("read_unit", "write_unit")
            ),
        ],
        batch_ms=35,
        change_ms=0.2,
        notes=[
            f"Each change is taken to alter a total, and a batch at most {_GROUPS_IN_A_BATCH} "
            "groups.",
            "Shards that crowd the same groups add about a tenth to the write units.",
        ],
    )
