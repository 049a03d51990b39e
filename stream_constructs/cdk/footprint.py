"""Leaving what a handler uses in the cloud assembly, where it alters no template."""

import json
import math
from dataclasses import asdict

from constructs import Construct

from stream_constructs.cdk.errors import ConfigurationError
from stream_constructs.cdk.known import node_of
from stream_constructs.protocol.prices import check_name
from stream_constructs.protocol.typed import load
from stream_constructs.protocol.usage import METADATA, Footprint, Usage


def record_footprint(consumer: Construct, footprint: Footprint) -> None:
    try:
        text = json.dumps(asdict(footprint), default=lambda value: [type(value).__name__])
        checked = load(Footprint, json.loads(text))
        _check_numbers(checked)
        for usage in checked.usage:
            _check(usage)
    except (TypeError, ValueError) as error:
        raise ConfigurationError(consumer, f"the handler's Footprint is wrong: {error}") from None
    node_of(consumer).add_metadata(METADATA, text)


def _check(usage: Usage) -> None:
    check_name(usage.price)
    _check_numbers(usage)
    if usage.shared_by < 1:
        raise ValueError("shared_by must be 1 or more")
    if usage.table and usage.price not in ("read_unit", "write_unit"):
        raise ValueError(f"table is for read_unit and write_unit, and not for {usage.price}")


def _check_numbers(owner: Footprint | Usage) -> None:
    for name, value in vars(owner).items():
        if isinstance(value, int | float) and not 0 <= value < math.inf:
            raise ValueError(f"{name} must be 0 or more, and known at synthesis; got {value}")
