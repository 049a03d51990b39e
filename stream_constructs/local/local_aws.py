"""The whole local stack, as one context manager."""

import os
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from stream_constructs.local import tools
from stream_constructs.local.alarms import SECONDS_IN_A_MINUTE
from stream_constructs.local.cdk import DEFAULT_ENVIRONMENT, Cdk, Environment, cdk_variables
from stream_constructs.local.emulator import Emulator, free_port, run_emulator
from stream_constructs.local.environment import DEFAULT_ACCOUNT
from stream_constructs.local.http_server import Service, serve
from stream_constructs.local.lambda_proxy import LambdaProxy
from stream_constructs.local.loopback_aws import LoopbackAws
from stream_constructs.local.mappings import Mappings
from stream_constructs.local.observer import Observer
from stream_constructs.local.resources import resources_of
from stream_constructs.local.sources import FUNCTION, construct_path
from stream_constructs.local.stand_ins import default_stand_ins
from stream_constructs.operations.deployed.aws import Aws
from stream_constructs.operations.deployed.stacks import all_stacks, manifests_of
from stream_constructs.operations.errors import OperationError
from stream_constructs.protocol.manifest import Manifest
from stream_constructs.sdk import services

Folder = str | os.PathLike[str]


class LocalAws:
    """An AWS on loopback, which lasts as long as the `with` block.

    Args:
        stand_ins: More services to serve, by the suffix of their `AWS_ENDPOINT_URL_` variable.
        emulator_variables: More variables for MiniStack, which its functions inherit.
    """

    def __init__(
        self,
        *,
        observer: Observer | None = None,
        stand_ins: Mapping[str, Service] | None = None,
        emulator_variables: Mapping[str, str] | None = None,
    ) -> None:
        self._observer = observer or Observer()
        self._stand_ins = default_stand_ins(self.connect) | dict(stand_ins or {})
        self._emulator_variables = dict(emulator_variables or {})
        self._home: Environment = DEFAULT_ENVIRONMENT
        self._clouds: dict[Environment, Aws] = {}
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        if os.name != "posix":
            raise OperationError("the local stack needs Linux or macOS; on Windows, use WSL")
        with ExitStack() as stack:
            folder = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="stream-constructs-", ignore_cleanup_errors=True)
            )
            self._python = tools.ministack_python()
            self._endpoints = {
                f"AWS_ENDPOINT_URL_{name}": stack.enter_context(serve(service))
                for name, service in self._stand_ins.items()
            }
            self._emulator = Emulator(free_port(), Path(folder))
            variables = self._endpoints | self._emulator_variables
            stack.enter_context(run_emulator(self._emulator, self._python, variables))
            self._mappings = Mappings(self._observer, self.folder)
            stack.callback(self._mappings.stop)
            proxy = LambdaProxy(self._emulator, self._mappings.pollers)
            self._endpoints["AWS_ENDPOINT_URL_LAMBDA"] = stack.enter_context(serve(proxy))
            threading.Thread(target=self._keep_watch, daemon=True).start()
            stack.callback(self._closing.set)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    @property
    def variables(self) -> dict[str, str]:
        """The variables that point a client or `cdk` here, as the first stack's account."""
        for_cdk = cdk_variables(self._emulator, self._python)
        return self._emulator.variables(*self._home) | self._endpoints | for_cdk

    @property
    def folder(self) -> Path:
        """A temporary folder, which holds the logs and the `assembly`."""
        return self._emulator.folder

    @property
    def assembly(self) -> Path:
        """The last cloud assembly."""
        return self.folder / "cdk.out"

    def connect(self, account: str | None = None, region: str | None = None) -> Aws:
        """Return clients that reach this stack, whatever the process's own AWS settings are."""
        environment = account or self._home[0], region or self._home[1]
        return LoopbackAws(self._emulator, environment, self._endpoints)

    def cdk(self, app_folder: Folder) -> Cdk:
        """Return the CDK CLI, pointed here."""
        folder = Path(app_folder).resolve()
        if not folder.is_dir():
            raise OperationError(f"{folder} is no folder; name the one that holds the CDK app")
        return Cdk(tools.cdk_command(folder), folder, self._emulator, self._python)

    def deploy(
        self, app_folder: Folder, *, stacks: Sequence[str] = (), synth_options: Sequence[str] = ()
    ) -> None:
        """Bootstrap where need be, deploy an app, and start driving its streams.

        Args:
            stacks: Which to deploy. Default: all.
            synth_options: More arguments for `cdk synth`, such as `--app` or `--context`.
        """
        self.synth(app_folder, stacks=stacks, synth_options=synth_options)
        self.deploy_synthesized(app_folder, stacks=stacks)

    def synth(
        self, app_folder: Folder, *, stacks: Sequence[str] = (), synth_options: Sequence[str] = ()
    ) -> None:
        """Do the first half of `deploy`: write the `assembly`, and bootstrap where need be."""
        cdk = self.cdk(app_folder)
        with ExitStack() as background:
            # Nearly every app needs this environment, so it need not wait for the synthesis.
            if not self._clouds:
                background.enter_context(cdk.bootstrapping(DEFAULT_ENVIRONMENT, DEFAULT_ACCOUNT))
            environments = cdk.synth(self.assembly, [*synth_options, *stacks])
            self._home = (
                DEFAULT_ENVIRONMENT if DEFAULT_ENVIRONMENT in environments else environments[0]
            )
            for environment in set(environments) - {DEFAULT_ENVIRONMENT, *self._clouds}:
                background.enter_context(cdk.bootstrapping(environment, self._home[0]))
        self._clouds = {
            each: self._clouds.get(each) or LoopbackAws(self._emulator, each, {})
            for each in (DEFAULT_ENVIRONMENT, *self._clouds, *environments)
        }

    def deploy_synthesized(self, app_folder: Folder, *, stacks: Sequence[str] = ()) -> None:
        """Do the second half of `deploy`."""
        self.cdk(app_folder).deploy(self.assembly, stacks, self._home)
        self._refresh()

    def tables(self) -> dict[str, str]:
        """Return the name of each consumer's table, by the consumer's name."""
        return {
            manifest.name: manifest.table
            for aws in self._clouds.values()
            for stack in all_stacks(aws)
            for manifest in manifests_of(stack)
            if isinstance(manifest, Manifest)
        }

    def functions(self) -> dict[str, str]:
        """Return the ARN of each function, by the construct path of its resource."""
        return {
            construct_path(each.definition): aws.client(services.LAMBDA).get_function_configuration(
                FunctionName=each.id
            )["FunctionArn"]
            for aws in self._clouds.values()
            for stack in all_stacks(aws)
            for each in resources_of(aws, stack["StackId"])
            if each.type == FUNCTION
        }

    def hold_back(self, function_arns: set[str]) -> None:
        """Keep their changes from these functions, and no longer from any other."""
        self._mappings.hold_back(function_arns)

    def wait_until_idle(self, timeout: float = 120) -> None:
        """Wait until every change so far has been handled or dead-lettered."""
        self._refresh()  # someone else may just have deployed
        self._mappings.wait_until_idle(timeout)

    def _refresh(self) -> None:
        self._mappings.refresh(list(self._clouds.values()))

    def _keep_watch(self) -> None:
        while not self._closing.wait(SECONDS_IN_A_MINUTE):
            try:
                self._refresh()
                self._mappings.evaluate_alarms()
            except Exception as error:
                if not self._closing.is_set():
                    self._observer.broke("local", error)
