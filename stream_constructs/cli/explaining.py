"""Telling the errors that a user can put right from our own bugs."""

import sqlite3

from botocore import exceptions

from stream_constructs.cli.output import printable
from stream_constructs.follow.errors import StreamError
from stream_constructs.operations.errors import OperationError, explain_refusal


def explain(error: Exception) -> str | None:
    """Return what to tell the user about an error, or `None` if it is a bug of ours."""
    match error:
        case OperationError() | StreamError():
            return "\n".join(map(printable, str(error).splitlines()))
        case exceptions.NoCredentialsError():
            return "no AWS credentials were found; sign in, or pass --profile"
        case exceptions.NoRegionError():
            return "no AWS Region is set; pass --region"
        case exceptions.ClientError():
            return printable(explain_refusal(error))
        case sqlite3.OperationalError():
            return f"cannot use a temporary file ({error}); free some space, or set TMPDIR"
        case exceptions.BotoCoreError() | OSError():
            return printable(str(error))
    return None
