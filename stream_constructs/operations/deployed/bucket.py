"""The consumer's bucket, as a store of JSON documents."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.sdk import error_code, services
from stream_constructs.sdk.store import lost_race

if TYPE_CHECKING:
    from types_boto3_s3.type_defs import ListObjectsV2RequestTypeDef, ObjectTypeDef


class Bucket:
    def __init__(self, consumer: Consumer) -> None:
        self._s3 = consumer.aws.client(services.S3)
        self._name = consumer.manifest.bucket

    def list(self, prefix: str) -> Iterator[ObjectTypeDef]:
        request: ListObjectsV2RequestTypeDef = {"Bucket": self._name, "Prefix": prefix}
        while True:
            page = self._s3.list_objects_v2(**request)
            yield from page.get("Contents", [])
            if not page.get("IsTruncated"):
                return
            request["ContinuationToken"] = page["NextContinuationToken"]

    def get(self, key: str) -> tuple[Any, str] | None:
        """Return a document and its ETag, or `None` if there is none."""
        stored = self.get_bytes(key)
        return stored and (json.loads(stored[0]), stored[1])

    def get_bytes(self, key: str) -> tuple[bytes, str] | None:
        """Return an object and its ETag, or `None` if there is none."""
        try:
            response = self._s3.get_object(Bucket=self._name, Key=key)
        except Exception as error:
            if error_code(error) == "NoSuchKey":
                return None
            raise
        return response["Body"].read(), response["ETag"]

    def put(self, key: str, document: object, **conditions: Any) -> str:
        """Store a document, and return its ETag."""
        body = json.dumps(document).encode()
        return self._s3.put_object(Bucket=self._name, Key=key, Body=body, **conditions)["ETag"]

    def replace(self, key: str, document: object, etag: str | None) -> str | None:
        """Store a document if the object has that ETag, or if there is none and no ETag is given.

        Return the new ETag, or `None` if someone else has written there.
        """
        try:
            return self.put(key, document, **{"IfMatch": etag} if etag else {"IfNoneMatch": "*"})
        except Exception as error:
            if not lost_race(error):
                raise
        # When a reply is lost, botocore's retry is refused because of our own write.
        stored = self.get_bytes(key)
        return stored[1] if stored and stored[0] == json.dumps(document).encode() else None

    def delete(self, key: str) -> None:
        self._s3.delete_object(Bucket=self._name, Key=key)
