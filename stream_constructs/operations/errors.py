"""What goes wrong in an operation, in words for the operator."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from botocore.exceptions import ClientError


class OperationError(Exception):
    """Something that the operator can put right. Its message says what, and how."""


def explain_refusal(error: ClientError) -> str:
    details = error.response.get("Error", {})
    return f"AWS refused {error.operation_name} ({details.get('Code')}: {details.get('Message')})"
