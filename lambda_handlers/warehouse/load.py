"""Loading the files that Firehose writes. A file stays in the bucket until all of it is in."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import count
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from lambda_handlers.warehouse import metrics
from lambda_handlers.warehouse.database import Database, StatementFailed, pack_rows, request_size
from lambda_handlers.warehouse.postgres_table import PostgresTable, RowsRefused, WrongTable
from lambda_handlers.warehouse.transform import rows_of
from stream_constructs.recipes.warehouse.settings import (
    SWEEP_MINUTES,
    UNTRANSFORMED_FILES,
    UNTRANSFORMED_PREFIX,
    LoadSettings,
)
from stream_constructs.runtime import TransientError, failures
from stream_constructs.runtime.deadline import Deadline, backoff
from stream_constructs.runtime.transient import is_transient
from stream_constructs.sdk import error_code

if TYPE_CHECKING:
    from types_boto3_rds_data import RDSDataServiceClient
    from types_boto3_s3 import S3Client

T = TypeVar("T")

# The Data API's 4 MiB, less room for the longest statement and the headers.
_MAX_ROW_BYTES = 4_000_000
# Any other error's message may quote an item.
_SAFE_TO_LOG = (RowsRefused, StatementFailed, TransientError, WrongTable)
# A sweep takes the files that have become overdue since the last one, with a minute to spare. An
# older file has had its tries, and the dead-letter queue keeps track of it.
_OVERDUE = timedelta(minutes=10)
_SWEPT_ALREADY = _OVERDUE + timedelta(minutes=SWEEP_MINUTES + 1)


class _File(TypedDict):
    Bucket: str
    Key: str


class FileNotLoaded(Exception):
    """Raised to Lambda, so that the queue offers the file again and in the end gives up on it."""


class FileLoader:
    def __init__(
        self, s3: S3Client, data_api: RDSDataServiceClient, settings: LoadSettings
    ) -> None:
        self._s3 = s3
        self._settings = settings
        self._table = PostgresTable(Database(data_api, settings), settings)

    def handle(self, event: dict[str, Any], context: Any) -> None:
        """Load the files that the queue's messages announce, or that a sweep finds."""
        deadline, problems = Deadline(context), []
        for message in event["Records"]:
            for file in self._files_for(json.loads(message["body"]), deadline):
                try:
                    self._load(file, deadline)
                except Exception as error:
                    safe = isinstance(error, _SAFE_TO_LOG)
                    cause = failures.cause_of(error) if safe else failures.name_of(error)
                    problems.append(f"{file['Key']}: {cause}")
                if problems and deadline.is_short:
                    break
        if problems:
            raise FileNotLoaded("\n".join(problems))

    def _files_for(self, message: dict[str, Any], deadline: Deadline) -> Iterator[_File]:
        if "sweep" not in message:
            detail = message["detail"]
            yield {"Bucket": detail["bucket"]["name"], "Key": detail["object"]["key"]}
            return
        bucket, at = message["sweep"], datetime.fromisoformat(message["time"])
        request: dict[str, Any] = {"Bucket": bucket}
        while True:
            page = _patiently(lambda: self._s3.list_objects_v2(**request), deadline)
            for listed in page.get("Contents", ()):
                if _OVERDUE <= at - listed["LastModified"] <= _SWEPT_ALREADY:
                    yield {"Bucket": bucket, "Key": listed["Key"]}
            if not page["IsTruncated"]:
                return
            request["ContinuationToken"] = page["NextContinuationToken"]

    def _load(self, file: _File, deadline: Deadline) -> None:
        try:
            content, etag = _patiently(lambda: self._read(file), deadline)
            statements = pack_rows(self._rows(file["Key"], content))
            if refusals := [why for rows in statements for why in self._merge(rows, deadline)]:
                raise RowsRefused(f"all but {len(refusals)} rows are in. The first: {refusals[0]}")
            _patiently(lambda: self._s3.delete_object(**file, IfMatch=etag), deadline)
        except Exception as error:
            # Another loader has finished the file, or Firehose rewrote it and it will be announced.
            if error_code(error) not in ("NoSuchKey", "PreconditionFailed"):
                raise

    def _read(self, file: _File) -> tuple[bytes, str]:
        response = self._s3.get_object(**file)
        return response["Body"].read(), response["ETag"]

    def _rows(self, key: str, content: bytes) -> Iterator[bytes]:
        lines = filter(None, content.splitlines())
        if not key.startswith(UNTRANSFORMED_PREFIX):
            yield from lines
            return
        metrics.report(UNTRANSFORMED_FILES, 1, self._settings.metric_id, file=key)
        for line in lines:
            yield from rows_of(json.loads(line)["rawData"], self._settings)

    def _merge(self, rows: list[bytes], deadline: Deadline) -> Iterator[str]:
        """Merge the rows, halving around those that are refused, and yield why each was."""
        try:
            if request_size(rows[0]) > _MAX_ROW_BYTES:  # such a row is packed by itself
                raise RowsRefused("too big for the Data API's 4 MiB")
            _patiently(lambda: self._table.merge(rows), deadline)
        except RowsRefused as refusal:
            if len(rows) == 1:
                yield f"item {json.dumps(json.loads(rows[0]).get('_keys'))}: {refusal}"
            else:
                yield from self._merge(rows[: len(rows) // 2], deadline)
                yield from self._merge(rows[len(rows) // 2 :], deadline)


def _patiently(call: Callable[[], T], deadline: Deadline) -> T:
    # Leaving this to the queue will not do: a cluster can pause again before a message returns.
    attempts = count()
    while True:
        try:
            return call()
        except Exception as error:
            if not (is_transient(error) and deadline.pause(backoff(next(attempts)))):
                raise
