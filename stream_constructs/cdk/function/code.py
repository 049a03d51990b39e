"""The source of a Python function: a user's folder, or one of this library's own."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PurePosixPath

from aws_cdk import Stack
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from stream_constructs.cdk.errors import ConfigurationError, warn
from stream_constructs.cdk.function.archive import Archive
from stream_constructs.cdk.function.bundling_error import blaming
from stream_constructs.cdk.function.entry_point import check_entry_point
from stream_constructs.cdk.function.project import read_project
from stream_constructs.cdk.function.source_files import SourceFiles
from stream_constructs.cdk.function.user_code import UserCode
from stream_constructs.cdk.function.uv_command import Target
from stream_constructs.cdk.known import asked_once, is_token

_PACKAGE = Path(__file__).parents[2]
_IN_EVERY_ZIP = ("runtime", "sdk", "protocol", "filters", "follow")


@dataclass(frozen=True, kw_only=True)
class PythonCode:
    """The source of a Python function.

    Attributes:
        files: Each file of the zip, or its content, by its path there. Dependencies come later.
        handler: The function that Lambda calls, as `module.function`.
    """

    files: Mapping[str, Path | bytes]
    handler: str
    _user_code: UserCode | None = field(default=None, repr=False)

    @staticmethod
    def from_folder(
        scope: Construct,
        folder: str | os.PathLike[str],
        handler: str,
        exclude: Sequence[str] = (),
        *,
        include: Sequence[str | os.PathLike[str]] = (),
    ) -> "PythonCode":
        """Take a folder as the zip's root, and add its dependencies and our runtime.

        The arguments are as for `Handler.from_asset`.
        """
        with blaming(scope):
            project = read_project(folder, handler, exclude, include)
            check_entry_point(project.files, handler, folder)
        for name, risk in project.risks.items():
            warn(scope, name, risk)
        return PythonCode(
            files={**project.files, **_library_files()},
            handler=handler,
            _user_code=UserCode(scope, project),
        )

    def with_files(self, scope: Construct, files: Mapping[str, str | bytes]) -> "PythonCode":
        """Add files that are made at synthesis, such as a list too long for the settings.

        Args:
            files: The content of each, by its path in the zip. Text is stored as UTF-8.
        """
        added: dict[str, Path | bytes] = {}
        for name, content in files.items():
            path = PurePosixPath(name)
            if path.is_absolute() or ".." in path.parts or str(path) != name or not path.name:
                problem = "needs a plain path inside the zip, such as data/words.json"
            elif any(
                f"{name}/".startswith(f"{other}/") or other.startswith(f"{name}/")
                for other in (*self.files, *added)
            ):
                problem = "clashes with a file that is in the zip already; choose another path"
            elif not isinstance(content, str | bytes):
                problem = f"must be text or bytes, got a {type(content).__name__}"
            elif isinstance(content, str) and is_token(content):
                problem = "holds a token, which is unknown until deployment; pass that in settings"
            else:
                added[name] = content.encode() if isinstance(content, str) else content
                continue
            raise ConfigurationError(scope, f"the generated file {name!r} {problem}")
        return replace(self, files={**self.files, **added})

    def to_asset(
        self, stack: Stack, runtime: lambda_.Runtime, architecture: lambda_.Architecture
    ) -> lambda_.Code:
        if self._user_code is None:
            return Archive(self.files).to_asset(stack)
        target = Target.of(_name_of(runtime).removeprefix("python"), _name_of(architecture))
        return self._user_code.to_asset(stack, self.files, target)


@asked_once
def _name_of(platform: lambda_.Runtime | lambda_.Architecture) -> str:
    return platform.name


@dataclass(frozen=True)
class InlineCode:
    """One of this library's functions that is a single file. A stack needs no asset for it."""

    package: str
    handler: str = "index.handler"

    def to_asset(
        self, stack: Stack, runtime: lambda_.Runtime, architecture: lambda_.Architecture
    ) -> lambda_.Code:
        source = _handlers_folder() / self.package / "handler.py"
        return lambda_.Code.from_inline(source.read_text("utf-8"))


@cache
def library_code(
    package: str, module: str = "handler", *, also: tuple[str, ...] = ()
) -> PythonCode:
    """Return one of this library's own functions, `lambda_handlers/<package>/<module>.py`.

    Nothing of any other recipe is in it, so that a change to one does not redeploy the rest.

    Args:
        also: The packages of this library that it needs besides those in every zip.
    """
    source = SourceFiles()
    for name in ("__init__.py", package):
        source.add(_handlers_folder() / name, f"lambda_handlers/{name}")
    for name in also:
        source.add(_PACKAGE / name, f"stream_constructs/{name}")
    if (_PACKAGE / "recipes" / package / "settings.py").is_file():
        for name in ("__init__.py", f"{package}/__init__.py", f"{package}/settings.py"):
            source.add(_PACKAGE / "recipes" / name, f"stream_constructs/recipes/{name}")
    return PythonCode(
        files={**_library_files(), **_read(source)},
        handler=f"lambda_handlers.{package}.{module}.handler",
    )


def _handlers_folder() -> Path:
    installed = _PACKAGE / "_bundled" / "lambda_handlers"
    return installed if installed.is_dir() else _PACKAGE.parent / "lambda_handlers"


@cache
def _library_files() -> Mapping[str, bytes]:
    source = SourceFiles()
    for name in ("__init__.py", *_IN_EVERY_ZIP):
        source.add(_PACKAGE / name, f"stream_constructs/{name}")
    return _read(source)


def _read(source: SourceFiles) -> dict[str, bytes]:
    """Read our own files once, so that no later function need ask whether they have changed."""
    return {name: path.read_bytes() for name, path in source.files.items()}
