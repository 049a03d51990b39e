"""Bundling a user's project for a function, and telling the app what came of it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

import jsii
from aws_cdk import Stack, Stage
from aws_cdk import aws_lambda as lambda_
from constructs import Construct, IConstruct, IValidation

from stream_constructs.cdk.errors import warn
from stream_constructs.cdk.function.archive import Archive
from stream_constructs.cdk.function.bundling_error import blaming
from stream_constructs.cdk.function.dependencies import Dependencies, install_dependencies
from stream_constructs.cdk.function.imports import failing_import
from stream_constructs.cdk.function.project import Project
from stream_constructs.cdk.function.resolution import unmet
from stream_constructs.cdk.function.uv_command import Target
from stream_constructs.cdk.known import asked_once, node_of

SOURCES_METADATA = "stream-constructs:sources"
"""On a consumer, it names the file in the cloud assembly that says where its code came from."""

_installed: WeakKeyDictionary[IConstruct, dict[object, Dependencies]] = WeakKeyDictionary()
"""By app, so that its consumers share one run of uv, and a later app sees what has changed."""


@dataclass(frozen=True)
class UserCode:
    """A project, and the construct that is told of its problems."""

    scope: Construct
    project: Project

    def to_asset(
        self, stack: Stack, files: Mapping[str, Path | bytes], target: Target
    ) -> lambda_.Code:
        with blaming(self.scope):
            if self.project.manifests and not stack.bundling_required:
                return Archive(files).to_asset(stack)  # `cdk ls` and the like, which stage nothing
            dependencies = self._install(target)
            archive = Archive(files, [*dependencies.fetched, *dependencies.built], str(target))
            archive.check()
            self._check_imports(archive, dependencies, target)
            self._record_sources(stack, dependencies)
            return archive.to_asset(stack)

    def _install(self, target: Target) -> Dependencies:
        manifests = tuple(self.project.manifests)
        if not manifests:
            return Dependencies()
        in_app = _installed.setdefault(node_of(self.scope).root, {})
        if (manifests, target) not in in_app:
            in_app[manifests, target] = install_dependencies(manifests, target)
        dependencies = in_app[manifests, target]
        if withheld := [name for each in dependencies.built for name in each.withheld]:
            warn(
                self.scope,
                "secret-left-out",
                f"{withheld} of your own packages may hold secrets, and will not be in the zip",
            )
        for path in self.project.passed_over:
            if missing := unmet(path, dependencies.resolved, target):
                warn(
                    self.scope,
                    "dependencies-not-installed",
                    f"{path} asks for {missing}, but requirements.txt wins over it; add them "
                    "there, or exclude requirements.txt",
                )
        return dependencies

    def _check_imports(self, archive: Archive, dependencies: Dependencies, target: Target) -> None:
        own = {name: each.folder / name for each in dependencies.built for name in each.sizes}
        own |= self.project.files
        if problem := failing_import(archive, own, self.project.module, target.version):
            self.scope.node.add_validation(_FailsToImport(self.scope, problem))

    def _record_sources(self, stack: Stack, dependencies: Dependencies) -> None:
        sources = {
            "version": 1,
            "roots": self.project.roots,
            "files": self.project.files,
            "dependencies": dependencies.inputs,
        }
        content = json.dumps(sources, default=str).encode()
        # In a file, since a list of thousands would go through jsii once for each consumer.
        name = f"sources.{hashlib.sha256(content).hexdigest()[:16]}.json"
        if folder := _assembly_folder(stack):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
            node_of(self.scope).add_metadata(SOURCES_METADATA, name)


@asked_once
def _assembly_folder(stack: Stack) -> Path | None:
    stage = Stage.of(stack)
    return Path(stage.outdir) if stage else None


@jsii.implements(IValidation)
class _FailsToImport:
    """Waits for the end of synthesis, since a layer can be added to a function at any time."""

    def __init__(self, scope: Construct, problem: str) -> None:
        self._scope = scope
        self._problem = problem

    def validate(self) -> list[str]:
        functions = (c for c in self._scope.node.find_all() if isinstance(c, lambda_.CfnFunction))
        if any(map(_has_other_code, functions)):
            return []
        return [f"the handler would fail to load: {self._problem}"]


def _has_other_code(function: lambda_.CfnFunction) -> bool:
    # jsii reads the public `environment` as an empty struct while it is a token.
    properties = Stack.of(function).resolve(function._cfn_properties)
    variables = properties.get("environment", {}).get("variables", {})
    return bool(properties.get("layers")) or "PYTHONPATH" in variables
