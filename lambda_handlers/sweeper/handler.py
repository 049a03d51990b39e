"""Announces the dead letters that a consumer's queue has no message for.

This file is put in the template, so it can import only what Lambda provides.
"""

import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

import boto3

COUNTS = "ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"
MOST_LETTERS = 1000  # more than an alarm needs


def handler(event: dict[str, Any], context: object) -> None:
    s3, sqs, errors = boto3.client("s3"), boto3.client("sqs"), []
    due = datetime.now(UTC) - timedelta(seconds=event["overdue_seconds"])
    for bucket, queue in event["consumers"]:
        try:
            sweep(s3, sqs, bucket, event["prefix"], queue, due)
        except Exception as error:
            errors.append(error)
    if errors:
        raise errors[0]


def sweep(s3: Any, sqs: Any, bucket: str, prefix: str, queue: str, due: datetime) -> None:
    """Top up the queue for the letters written by a time. S3 may be announcing later ones."""
    # Counted first: a redrive deletes letters before their messages, so it never looks like a gap.
    counts = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=COUNTS)["Attributes"]
    announced = sum(int(counts[name]) for name in COUNTS)
    letters = sorted(
        (each["LastModified"], each["Key"])
        for each in islice(objects(s3, bucket, prefix), MOST_LETTERS)
        if each["LastModified"] <= due and (each["Size"] or not each["Key"].endswith("/"))
    )
    # Whether S3 had not begun to announce or the messages have expired, the oldest lack theirs.
    for _, key in letters[: max(0, len(letters) - announced)]:
        detail = {"bucket": {"name": bucket}, "object": {"key": key}}
        message = {"source": "stream-constructs", "detail-type": "Object Created", "detail": detail}
        sqs.send_message(QueueUrl=queue, MessageBody=json.dumps(message))


def objects(s3: Any, bucket: str, prefix: str) -> Iterator[dict[str, Any]]:
    """A page may be short or empty, as among the delete markers that a large redrive leaves."""
    request = {"Bucket": bucket, "Prefix": prefix}
    while True:
        page = s3.list_objects_v2(**request)
        yield from page.get("Contents", [])
        if not page["IsTruncated"]:
            return
        request["ContinuationToken"] = page["NextContinuationToken"]
