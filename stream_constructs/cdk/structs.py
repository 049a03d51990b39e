"""Reading the caller's options, so that they can be laid over our defaults."""

import difflib
import inspect
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from constructs import Construct

from stream_constructs.cdk.errors import ConfigurationError
from stream_constructs.cdk.known import asked_once


def given_fields(struct: object) -> dict[str, Any]:
    """Return the fields that the caller set. As in the CDK, a dict may stand for a struct."""
    if struct is None:
        return {}
    if not isinstance(struct, Mapping):
        struct = {name: getattr(struct, name) for name in fields_of(type(struct))}
    return {name: value for name, value in struct.items() if value is not None}


@asked_once
def fields_of(kind: type) -> Collection[str]:
    return inspect.signature(kind).parameters


def check_names(scope: Construct, given: Iterable[str], known: Collection[str]) -> None:
    """Refuse an option that does not exist, and suggest the nearest that does."""
    for name in given:
        if name not in known:
            hints = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {hints[0]}?" if hints else f"use {', '.join(sorted(known))}"
            raise ConfigurationError(scope, f"there is no option {name}; {hint}")
