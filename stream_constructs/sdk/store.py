"""The dead-letter bucket, as a function's runtime uses it after a failure."""

import json
from collections.abc import Callable
from typing import Any

from botocore.config import Config

from stream_constructs.sdk import services
from stream_constructs.sdk.clients import create_client, error_code, new_session

# A VPC may have no way to S3, and the function must still report its checkpoint in time.
_CONFIG = Config(
    connect_timeout=1, read_timeout=3, retries={"mode": "standard", "total_max_attempts": 2}
)
_MOST_RACES = 25  # each has a winner, and after ten parks nobody has more to write
_CONDITIONS = {"IfMatch": "If-Match", "IfNoneMatch": "If-None-Match"}


class S3Store:
    def __init__(self, bucket: str) -> None:
        self._bucket = bucket
        session = new_session()
        # A handler may bundle a botocore from before S3 had conditional writes.
        session.register("before-parameter-build.s3.PutObject", _set_conditions_aside)
        session.register("before-call.s3.PutObject", _send_conditions)
        self._s3 = create_client(session, services.S3, _CONFIG)

    def get(self, key: str) -> Any:
        return self._read(key)[0]

    def put(self, key: str, document: object, *, overwrite: bool = True) -> None:
        try:
            self._write(key, document, {} if overwrite else {"IfNoneMatch": "*"})
        except Exception as error:
            if error_code(error) != "PreconditionFailed":
                raise

    def update(self, key: str, revise: Callable[[Any], object]) -> None:
        for _ in range(_MOST_RACES):
            document, etag = self._read(key)
            if (revised := revise(document)) is None:
                return
            try:
                self._write(key, revised, {"IfMatch": etag} if etag else {"IfNoneMatch": "*"})
            except Exception as error:
                if not lost_race(error):
                    raise
            else:
                return

    def delete(self, key: str) -> None:
        self._s3.delete_object(Bucket=self._bucket, Key=key)

    def _read(self, key: str) -> tuple[Any, str | None]:
        """Return a document, or `None` if it is absent or damaged, and its ETag."""
        try:
            response = self._s3.get_object(Bucket=self._bucket, Key=key)
        except Exception as error:
            if error_code(error) != "NoSuchKey":
                raise
            return None, None
        try:
            return json.loads(response["Body"].read()), response["ETag"]
        except (ValueError, RecursionError):
            return None, response["ETag"]

    def _write(self, key: str, document: object, condition: dict[str, Any]) -> None:
        body = json.dumps(document).encode()
        self._s3.put_object(Bucket=self._bucket, Key=key, Body=body, **condition)


def _set_conditions_aside(**event: Any) -> None:
    params = event["params"]
    given = params.keys() & _CONDITIONS.keys()
    event["context"]["conditions"] = {_CONDITIONS[name]: params.pop(name) for name in given}


def _send_conditions(**event: Any) -> None:
    event["params"]["headers"].update(event["context"]["conditions"])


def lost_race(error: BaseException) -> bool:
    """Tell whether S3 refused a conditional request because someone else had acted first."""
    return error_code(error) in ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
