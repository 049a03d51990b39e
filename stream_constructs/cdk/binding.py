"""What a handler may ask of its consumer."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from aws_cdk import RemovalPolicy
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from stream_constructs.cdk.access.permissions import Permissions
from stream_constructs.cdk.access.role_policy import attach_policy
from stream_constructs.cdk.checks.cached_tables import declare_write
from stream_constructs.cdk.errors import ConfigurationError, warn
from stream_constructs.cdk.filtering import PackedFilter
from stream_constructs.cdk.footprint import record_footprint
from stream_constructs.cdk.function.code import PythonCode
from stream_constructs.cdk.function.python_function import PythonFunction, check_function_options
from stream_constructs.cdk.function.settings import settings_environment
from stream_constructs.cdk.monitoring.alarms import Alarms
from stream_constructs.cdk.registry import Claim, Registry
from stream_constructs.cdk.source.stream import Source
from stream_constructs.cdk.structs import check_names, fields_of, given_fields
from stream_constructs.protocol.condition import Condition, names_in
from stream_constructs.protocol.selection import Selection
from stream_constructs.protocol.settings import Settings
from stream_constructs.protocol.usage import Footprint
from stream_constructs.runtime import entry

if TYPE_CHECKING:
    from boto3.dynamodb.conditions import ConditionBase

_OLDEST_PYTHON = 11


class _Adopted(NamedTuple):
    function: lambda_.IFunction
    target: lambda_.IFunction
    role: iam.IRole
    permissions: Permissions


class Binding:
    """A handler's view of the consumer that it is being bound to.

    Attributes:
        scope: The consumer, under which the handler may create resources of its own.
        source: The stream that it reads.
        alarms: Its alarms, to which the handler may add.
        removal_policy: What the user chose for resources that hold data.
    """

    def __init__(
        self,
        scope: Construct,
        *,
        source: Source,
        alarms: Alarms,
        function_options: Mapping[str, Any],
        removal_policy: RemovalPolicy,
        packed_filter: PackedFilter | None = None,
    ) -> None:
        self.scope: Construct = scope
        self.source: Source = source
        self.alarms: Alarms = alarms
        self.removal_policy: RemovalPolicy = removal_policy
        self.owns_function = False
        self._function_options = function_options
        self._packed_filter = packed_filter
        self._adopted: _Adopted | None = None
        self._filter_checks: list[Callable[[Sequence[str]], None]] = []

    @property
    def function(self) -> lambda_.IFunction:
        """The consumer's function, once `create_function` or `use_function` has given it one."""
        return self._require_function().function

    @property
    def target(self) -> lambda_.IFunction:
        """What the mapping invokes: the function, or the version of it that is kept warm."""
        return self._require_function().target

    @property
    def role(self) -> iam.IRole:
        """The function's role."""
        return self._require_function().role

    @property
    def permissions(self) -> Permissions:
        """The function's policy."""
        return self._require_function().permissions

    @property
    def owns_role(self) -> bool:
        return self.owns_function and "role" not in self._function_options

    def create_function(
        self,
        code: PythonCode,
        *,
        settings: Settings | None = None,
        defaults: lambda_.FunctionOptions | None = None,
        runtime: lambda_.Runtime | None = None,
    ) -> lambda_.Function:
        """Create the consumer's function.

        Args:
            settings: For the function to read with `from_environment`.
            defaults: The user's `function_options` are laid over these.
        """
        self._refuse_second_function()
        ours, theirs = self._check_function(code, defaults, runtime), self._function_options
        our_variables, their_variables = ours.get("environment", {}), theirs.get("environment", {})
        our_variables = {**our_variables, entry.HANDLER_VARIABLE: code.handler}
        if settings is not None:
            our_variables = {**our_variables, **settings_environment(self.scope, settings)}
        if self._packed_filter:
            code = code.with_files(self.scope, self._packed_filter.files)
            our_variables |= self._packed_filter.environment
        if clashes := sorted(our_variables.keys() & their_variables.keys()):
            raise self.error(
                f"function_options.environment sets {clashes[0]}, which the handler sets; remove it"
            )
        created = PythonFunction(
            self.scope,
            "Function",
            code=replace(code, handler=f"{entry.__name__}.handler"),
            options={**ours, **theirs, "environment": {**our_variables, **their_variables}},
            runtime=runtime,
            removal_policy=self.removal_policy,
        )
        self.owns_function = True
        if created.target is not created.function:
            # A version freezes the stream's ARN, which changes when the keys or the view type do.
            shape = self.source.schema.keys, self.source.schema.view_type, self.source.facts.name
            created.function.invalidate_version_based_on(json.dumps(shape))
        self._adopt(created.function, created.target, created.role)
        return created.function

    def add_function(
        self,
        id: str,
        code: PythonCode,
        *,
        settings: Settings | None = None,
        options: lambda_.FunctionOptions | None = None,
        runtime: lambda_.Runtime | None = None,
    ) -> tuple[lambda_.Function, Permissions]:
        """Create a function that does not read the stream, such as a later stage of the recipe.

        It has a role and logs of its own. Return it, and its policy.
        """
        fields = self._check_function(code, options, runtime)
        if settings is not None:
            variables = settings_environment(self.scope, settings)
            fields["environment"] = {**fields.get("environment", {}), **variables}
        created = PythonFunction(
            self.scope,
            id,
            code=code,
            options=fields,
            runtime=runtime,
            removal_policy=self.removal_policy,
        )
        return created.function, Permissions(attach_policy(created, "Policy", created.role))

    def use_function(self, function: lambda_.IFunction) -> None:
        """Make an existing function the consumer's."""
        self._refuse_second_function()
        if not hasattr(function, "function_arn"):
            raise self.error(f"expected a Lambda function, got a {type(function).__name__}")
        if self._function_options:
            raise self.error(
                f"function_options cannot change the existing function {function.node.path}; "
                "set them where it is defined"
            )
        if function.role is None:
            raise self.error(
                f"function {function.node.path} was imported without its role, so it cannot be "
                "allowed to read the stream; use Function.from_function_attributes(role=...)"
            )
        self._adopt(function, function, function.role)

    def require_images(self, who: str, *, old: bool = False) -> None:
        """Refuse a view type without new images or, if `old` is set, without both."""
        view_type = self.source.schema.view_type
        if view_type and not (view_type.has_new and (view_type.has_old or not old)):
            enough = "NEW_AND_OLD_IMAGES" if old else "NEW_IMAGE or NEW_AND_OLD_IMAGES"
            raise self.error(
                f"{who} needs the view type {enough}, "
                f"but table {self.source.table.node.path} has {view_type}"
            )

    def require_order(self, who: str) -> None:
        """Refuse a source that may deliver an item's changes out of order."""
        if not self.source.schema.ordered:
            raise self.error(
                f"{who} needs each item's changes in order, and kinesis_stream may reorder them; "
                "remove it, and read the table's own stream or a relay"
            )

    def claim_sink(self, kind: str, *names: str, details: object = None) -> list[Claim]:
        """Record that this consumer writes to a sink, and return earlier claims on it in the app.

        Args:
            kind: What sort of sink it is, such as `"search index"`.
            names: What tells it apart from others of that kind.
            details: Anything that a later claimant needs, to judge whether the two can share it.
        """
        if not all(isinstance(name, str) for name in (kind, *names)):
            raise self.error(f"claim_sink takes each name as a string of its own, got {names!r}")
        claim = Claim(names=names, consumer=self.scope, table=self.source.table, details=details)
        return Registry.of(self.scope).claim(kind, claim)

    def writes_to(self, table: dynamodb.ITable) -> None:
        """Say that the function writes to a table, so that a `DaxCache` on it can warn."""
        declare_write(self.scope, self.source.table, table)

    def uses(self, footprint: Footprint) -> None:
        """Say what the handler adds to the bill, for `stream-constructs cost`."""
        record_footprint(self.scope, footprint)

    def claims(self, kind: str) -> list[Claim]:
        """Return every claim so far in the app on sinks of a kind."""
        return Registry.of(self.scope).claims(kind)

    def check_filters(self, check: Callable[[Sequence[str]], None]) -> None:
        """Have a function called with the mapping's patterns, which are known only after `bind`."""
        self._filter_checks.append(check)

    def _run_filter_checks(self, patterns: Sequence[str]) -> None:
        for check in self._filter_checks:
            check(patterns)

    def attribute_names(self, argument: str, given: str | Collection[str]) -> list[str]:
        """Check an argument that names one attribute or several, and list them without repeats."""
        names = [given] if isinstance(given, str) else given
        listed = isinstance(names, Collection) and not isinstance(names, Mapping)
        if not listed or not all(isinstance(name, str) and name for name in names):
            raise self.error(
                f"{argument} must be an attribute's name or a list of names, got {given!r}"
            )
        # A set's order varies from run to run, and the template must not.
        return sorted(names) if isinstance(names, set | frozenset) else list(dict.fromkeys(names))

    def condition(self, argument: str, given: "ConditionBase") -> Condition:
        """Check an argument such as `Attr("status").eq("PAID")`, and return it for the settings."""
        # Here, so that an app with no condition does not pay for importing boto3.
        from stream_constructs.cdk.where import to_condition

        try:
            return to_condition(given)
        except (TypeError, ValueError) as error:
            raise self.error(f"{argument}: {error}") from None

    def selection(
        self,
        *,
        where: "ConditionBase | None" = None,
        keep: str | Collection[str] | None = None,
        omit: str | Collection[str] | None = None,
        reads: Mapping[str, Collection[str]] | None = None,
        events: bool = False,
    ) -> Selection:
        """Check a recipe's `where`, `keep` and `omit`, and return them for the settings.

        Args:
            reads: The attributes that each of its other arguments names. None may be left out.
            events: Whether it calls `Selection.event_of`, which may need both images.
        """
        selection = Selection(
            keep=None if keep is None else self.attribute_names("keep", keep),
            omit=self.attribute_names("omit", omit or []) or None,
            where=None if where is None else self.condition("where", where),
        )
        keys = set(self.source.schema.keys or ())
        if selection.keep is not None and selection.omit:
            raise self.error("keep and omit are both set; use one")
        for name in sorted(keys.intersection(selection.omit or ())):
            raise self.error(f"omit names the key {name!r}, and keys are always sent; remove it")
        for argument, names in (reads or {}).items():
            for name in sorted(filter(selection.hides, set(names) - keys)):
                option = "omit" if selection.omit else "keep"
                raise self.error(
                    f"{argument} names {name!r}, which {option} leaves out; change one of them"
                )
        if events and keys and selection.where and names_in(selection.where) - keys:
            self.require_images("a where that tests more than keys", old=True)
        return selection

    def warn(self, name: str, risk: str) -> None:
        """Flag a risky choice, which the user can acknowledge as `stream-constructs:<name>`."""
        warn(self.scope, name, risk)

    def error(self, problem: str) -> ConfigurationError:
        """Return the error to raise for a set-up that cannot work."""
        return ConfigurationError(self.scope, problem)

    def _check_function(self, code: object, options: object, runtime: object) -> dict[str, Any]:
        """Return the options that were given, once the three are known to make a function."""
        if not isinstance(code, PythonCode):
            raise self.error(
                f"code must come from PythonCode.from_folder, got a {type(code).__name__}; "
                "for any other code, make the function yourself and call use_function"
            )
        name = runtime.name if isinstance(runtime, lambda_.Runtime) else repr(runtime)
        minor = name.removeprefix("python3.")
        if runtime is not None and not (minor.isdigit() and int(minor) >= _OLDEST_PYTHON):
            raise self.error(
                f"runtime must be Python 3.{_OLDEST_PYTHON} or later, got {name}; "
                "use Handler.from_function for any other"
            )
        fields = given_fields(options)
        check_names(self.scope, fields, fields_of(lambda_.FunctionOptions))
        check_function_options(self.scope, fields)
        return fields

    def _adopt(
        self, function: lambda_.IFunction, target: lambda_.IFunction, role: iam.IRole
    ) -> None:
        policy = attach_policy(self.scope, "Policy", role)
        self._adopted = _Adopted(function, target, role, Permissions(policy))

    def _require_function(self) -> _Adopted:
        if self._adopted is None:
            raise self.error(
                "the consumer has no function yet; the handler's bind must first call "
                "binding.create_function or binding.use_function"
            )
        return self._adopted

    def _refuse_second_function(self) -> None:
        if self._adopted:
            raise self.error(
                "the handler's bind gives the consumer two functions; create any other one with "
                "binding.add_function"
            )
