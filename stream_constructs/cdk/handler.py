"""What a consumer runs: the user's code, an existing function, or a recipe."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from aws_cdk import aws_lambda as lambda_
from constructs import IConstruct

from stream_constructs.cdk.access.permissions import Permissions
from stream_constructs.cdk.binding import Binding
from stream_constructs.cdk.function.code import PythonCode
from stream_constructs.cdk.mapping import MappingOptions
from stream_constructs.cdk.structs import check_names
from stream_constructs.protocol.manifest import Replay
from stream_constructs.protocol.mirror import FunctionMirror, TableMirror
from stream_constructs.protocol.review import VerdictSource
from stream_constructs.protocol.typed import dump, load

_CONFIG_TYPES: list[tuple[str, Any, str]] = [
    ("mapping_defaults", Mapping, "a dict of the mapping's options"),
    ("replay", Replay, "Replay.CURRENT_STATE, Replay.AS_RECORDED or Replay.ASK"),
    ("filter_hint", str, "text"),
    ("no_backfill", str | None, "the reason, as text"),
    ("mirror", TableMirror | FunctionMirror | None, "a TableMirror or a FunctionMirror"),
    ("verdicts", VerdictSource | None, "a VerdictSource"),
    ("resources", Mapping, "a dict of constructs by name"),
    ("allow_operator", Callable | None, "a function that takes Permissions"),
]


@dataclass(frozen=True, kw_only=True)
class HandlerConfig:
    """What a handler tells its consumer, besides the function that it gave the binding.

    Attributes:
        mapping_defaults: Options tuned to the handler. The user's own still win.
        replay: What a redrive should send. With `CURRENT_STATE`, filters may test only keys.
        filter_hint: What to use instead of a filter on anything else.
        no_backfill: Why a backfill must be refused, if it must.
        mirror: The copy that the handler keeps, for `verify` to check.
        verdicts: Where the handler writes verdicts, for `review` and `rejudge`.
        resources: What the handler created, for the user to find in `consumer.resources`.
        allow_operator: Adds what an operator needs beyond the consumer's own resources.
    """

    mapping_defaults: MappingOptions = field(default_factory=MappingOptions)
    replay: Replay = Replay.ASK
    filter_hint: str = "remove the filter, and select items in the handler"
    no_backfill: str | None = None
    mirror: TableMirror | FunctionMirror | None = None
    verdicts: VerdictSource | None = None
    resources: Mapping[str, IConstruct] = field(default_factory=dict)
    allow_operator: Callable[[Permissions], None] | None = None


def bind_handler(handler: "Handler", binding: Binding) -> HandlerConfig:
    """Bind a handler, and refuse one that breaks the interface."""
    if not isinstance(handler, Handler):
        is_class = isinstance(handler, type) and issubclass(handler, Handler)
        raise binding.error(
            "handler must be Handler.from_asset(...), Handler.from_function(...) or a recipe, got "
            + (
                f"the class {handler.__name__}; call it"
                if is_class
                else f"a {type(handler).__name__}"
            )
        )
    config, name = handler.bind(binding), type(handler).__name__
    if not isinstance(config, HandlerConfig):
        raise binding.error(f"{name}.bind must return a HandlerConfig, got {config!r}")
    for argument, kind, expected in _CONFIG_TYPES:
        if not isinstance(value := getattr(config, argument), kind):
            raise binding.error(f"{argument} must be {expected}, got {value!r}")
    if config.no_backfill is not None and not config.no_backfill.strip():
        raise binding.error('no_backfill must give the reason, as in "it charges cards"')
    for label, resource in config.resources.items():
        if not hasattr(resource, "node"):
            raise binding.error(f"resources[{label!r}] must be a construct, got {resource!r}")
    if config.mirror:
        if config.replay is not Replay.CURRENT_STATE and isinstance(config.mirror, FunctionMirror):
            raise binding.error("a FunctionMirror needs replay=Replay.CURRENT_STATE")
        _check_mirror(binding, config.mirror)
    check_names(binding.scope, config.mapping_defaults, MappingOptions.__optional_keys__)
    return config


def _check_mirror(binding: Binding, mirror: TableMirror | FunctionMirror) -> None:
    try:
        load(type(mirror), json.loads(json.dumps(dump(mirror))))  # as the command will
    except (TypeError, ValueError) as error:
        raise binding.error(
            f"the command could not read mirror: {error}; give it names and lists of names, "
            "and make where with binding.condition"
        ) from None
    selection = mirror if isinstance(mirror, TableMirror) else mirror.selection
    if selection.keep is not None and selection.omit:
        raise binding.error("mirror has both keep and omit; use one")


class Handler(ABC):
    """The code behind a consumer. Subclass it to write a recipe."""

    @abstractmethod
    def bind(self, binding: Binding) -> HandlerConfig:
        """Give the binding a function, through `create_function` or `use_function`.

        It is called once for each consumer that uses this handler.
        """

    @staticmethod
    def from_asset(
        folder: str | os.PathLike[str],
        handler: str,
        *,
        runtime: lambda_.Runtime | None = None,
        exclude: Sequence[str] = (),
        include: Sequence[str | os.PathLike[str]] = (),
        replay: Replay = Replay.ASK,
        no_backfill: str | None = None,
    ) -> "Handler":
        """Bundle a folder of Python, its dependencies and `stream_constructs.runtime`.

        Args:
            folder: The root of the zip. Its `requirements.txt`, or else its `pyproject.toml` and
                `uv.lock`, give the dependencies.
            handler: The decorated function, as `module.function`.
            runtime: Default: Python 3.14.
            exclude: Patterns to leave out, as for `.gitignore` or the CDK. Secrets such as `.env`,
                caches, `.git`, `cdk.out` and virtual environments need none.
            include: Paths to add, relative to `folder`: a sibling such as `"../common"`, or a
                file that is left out by default, such as `".env"`.
            replay: What a redrive sends for an item that has changed again since.
            no_backfill: Why the table's items must never be sent again, as in "it charges cards".
        """
        config = HandlerConfig(replay=replay, no_backfill=no_backfill)
        return _AssetHandler(folder, handler, runtime, exclude, include, config)

    @staticmethod
    def from_function(
        function: lambda_.IFunction, *, replay: Replay = Replay.ASK, no_backfill: str | None = None
    ) -> "Handler":
        """Use an existing function, in any language. It may serve several streams.

        `replay` and `no_backfill` are as for `from_asset`.
        """
        return _FunctionHandler(function, HandlerConfig(replay=replay, no_backfill=no_backfill))


@dataclass(frozen=True)
class _AssetHandler(Handler):
    folder: str | os.PathLike[str]
    handler: str
    runtime: lambda_.Runtime | None
    exclude: Sequence[str]
    include: Sequence[str | os.PathLike[str]]
    config: HandlerConfig

    def bind(self, binding: Binding) -> HandlerConfig:
        code = PythonCode.from_folder(
            binding.scope, self.folder, self.handler, self.exclude, include=self.include
        )
        binding.create_function(code, runtime=self.runtime)
        return self.config


@dataclass(frozen=True)
class _FunctionHandler(Handler):
    function: lambda_.IFunction
    config: HandlerConfig

    def bind(self, binding: Binding) -> HandlerConfig:
        binding.use_function(self.function)
        return self.config
