"""Comparing the stacks of an app with earlier versions of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from stream_constructs.operations.check.buckets import bucket_findings
from stream_constructs.operations.check.findings import Finding, Report
from stream_constructs.operations.check.mappings import mapping_findings
from stream_constructs.operations.check.names import name_findings
from stream_constructs.operations.check.relays import RelayChanges
from stream_constructs.operations.check.resources import Inventory
from stream_constructs.operations.check.stacks import Stack
from stream_constructs.operations.check.tables import table_findings
from stream_constructs.operations.check.topics import topic_findings
from stream_constructs.operations.errors import OperationError

if TYPE_CHECKING:
    from stream_constructs.operations.deployed.aws import Aws

_Pair = tuple[Stack | None, Stack]


def against_deployed(app: Sequence[Stack], aws: Aws, only: Sequence[str] = ()) -> Report:
    """Compare an app with what CloudFormation has.

    Args:
        only: Paths or names of the stacks to compare, with `*` for any text. Default: all.
    """
    # Here, so that `cost`, which reads only the assembly, does not pay for importing botocore.
    from stream_constructs.operations.check.deployed import read_deployed

    pairs = [(read_deployed(stack, aws), stack) for stack in chosen(app, only)]
    # GetTemplate turns every character outside ASCII into a question mark.
    return _compare(pairs, dropped=[], ascii_only=True)


def against_assembly(
    app: Sequence[Stack], earlier: Sequence[Stack], only: Sequence[str] = ()
) -> Report:
    """Compare an app with an earlier synthesis of it. `only` is as for `against_deployed`."""
    _require_matches(only, [*app, *earlier])
    unpaired = {stack.path: stack for stack in earlier}
    pairs: list[_Pair] = []
    for stack in app:
        versions = [old for old in unpaired.values() if _is_same_stack(old, stack)]
        old = max(versions, key=lambda version: version.path == stack.path, default=None)
        if old:
            del unpaired[old.path]
        if _is_chosen(stack, only):
            pairs.append((old, stack))
    # The suffix keeps a dropped stack apart from one that took over its path.
    dropped = [
        replace(old, path=f"{old.path} (earlier)")
        for old in unpaired.values()
        if _is_chosen(old, only)
    ]
    return _compare(pairs, dropped=dropped, ascii_only=False)


def chosen(app: Sequence[Stack], only: Sequence[str]) -> list[Stack]:
    """Return the stacks that match some patterns, each of which must match one."""
    _require_matches(only, app)
    return [stack for stack in app if _is_chosen(stack, only)]


def _compare(pairs: Sequence[_Pair], *, dropped: Sequence[Stack], ascii_only: bool) -> Report:
    olds, news = list(dropped), []
    for old, new in pairs:
        if old:
            new = replace(new, account=new.account or old.account, region=new.region or old.region)
            olds.append(replace(new, template=old.template))
        news.append(new)
    before, after = (Inventory(stacks, ascii_only=ascii_only) for stacks in (olds, news))
    before.forget(after.unreadable)
    relays = RelayChanges(before, after)
    findings: list[Finding] = [
        *table_findings(before, after),
        *bucket_findings(before, after),
        *relays.findings,
        *mapping_findings(before, after, relays.judged),
        *topic_findings(before, after),
        *name_findings(before, after),
    ]
    return Report(
        findings=findings,
        compared=[new.path for old, new in pairs if old],
        new=[new.path for old, new in pairs if not old],
    )


def _is_same_stack(old: Stack, new: Stack) -> bool:
    places = ((old.account, new.account), (old.region, new.region))
    return old.name == new.name and all(a is None or b is None or a == b for a, b in places)


def _is_chosen(stack: Stack, only: Sequence[str]) -> bool:
    return not only or any(fnmatchcase(n, each) for each in only for n in (stack.path, stack.name))


def _require_matches(only: Sequence[str], stacks: Sequence[Stack]) -> None:
    for pattern in only:
        if not any(_is_chosen(stack, [pattern]) for stack in stacks):
            paths = ", ".join(sorted({stack.path for stack in stacks}))
            raise OperationError(f"no stack matches {pattern!r}; the app has {paths}")
