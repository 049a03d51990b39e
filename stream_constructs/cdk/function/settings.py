"""Putting a recipe's settings into its function's environment."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from aws_cdk import Stack
from constructs import Construct

from stream_constructs.cdk.errors import ConfigurationError
from stream_constructs.cdk.known import is_token, stack_of
from stream_constructs.protocol.settings import VARIABLE, Settings
from stream_constructs.protocol.typed import load

# Lambda allows 4 KB for all variables, and names and ARNs are still short tokens at this point.
_MAX_BYTES = 3_500


def settings_environment(scope: Construct, settings: Settings) -> dict[str, str]:
    """Return the variables from which `Settings.from_environment` reads the settings back."""
    kind = type(settings)
    if isinstance(settings, type):
        raise ConfigurationError(scope, f"settings is the class {settings.__name__}; call it")
    if not isinstance(settings, Settings) or "__dataclass_fields__" not in vars(kind):
        raise ConfigurationError(
            scope,
            "settings must be an instance of a @dataclass that extends Settings, "
            f"got a {kind.__name__}",
        )
    try:
        fields = json.loads(settings.to_environment()[VARIABLE])
        # Read as the function will, where a mistake would fail every change, or pass unseen.
        _check_same(settings, load(kind, fields), kind.__name__)
        total = len(_compact(fields).encode())
    except (TypeError, ValueError) as error:
        raise ConfigurationError(scope, f"the function could not read settings: {error}") from None
    if total > _MAX_BYTES:
        raise ConfigurationError(
            scope,
            f"the recipe's settings take {total} bytes, and a function's environment has room for "
            f"{_MAX_BYTES}; shorten {_largest(fields)}",
        )
    return {VARIABLE: _with_tokens(stack_of(scope), fields)}


def _check_same(given: Any, read: Any, path: str) -> None:
    if dataclasses.is_dataclass(given) and type(given) is type(read):
        for name in (field.name for field in dataclasses.fields(given) if field.init):
            _check_same(getattr(given, name), getattr(read, name), f"{path}.{name}")
    elif isinstance(given, Mapping) and isinstance(read, Mapping) and given.keys() == read.keys():
        for name in given:
            _check_same(given[name], read[name], f"{path}.{name}")
    elif isinstance(given, list | tuple) and isinstance(read, list | tuple):
        for index, (one, other) in enumerate(zip(given, read, strict=True)):
            _check_same(one, other, f"{path}[{index}]")
    elif given != read:
        raise ValueError(
            f"{path} is {given!r}, and would arrive as {read!r}; annotate it with its exact type"
        )


def _with_tokens(stack: Stack, value: object) -> str:
    """Return JSON. Only tokens go through Node, which would round integers and reorder keys."""
    if isinstance(value, dict):
        pairs = (f"{_with_tokens(stack, k)}:{_with_tokens(stack, v)}" for k, v in value.items())
        return f"{{{','.join(pairs)}}}"
    could_be_token = isinstance(value, str | int | float) or (
        isinstance(value, list) and len(value) == 1 and isinstance(value[0], str)
    )
    if could_be_token and is_token(value):
        return stack.to_json_string(value)
    if isinstance(value, list):
        return f"[{','.join(_with_tokens(stack, each) for each in value)}]"
    return _compact(value)


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _largest(fields: dict[str, object]) -> str:
    name = max(fields, key=lambda name: len(json.dumps(fields[name])))
    inner = fields[name]
    return f"{name}.{_largest(inner)}" if isinstance(inner, dict) and inner else name
