"""A recipe that a user writes, with the public names alone."""

import subprocess
import sys
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

import pytest
from aws_cdk import App, Stack
from aws_cdk import aws_sqs as sqs

import stream_constructs
from stream_constructs import (
    ConfigurationError,
    FunctionMirror,
    Handler,
    HandlerConfig,
    PythonCode,
    Replay,
    Settings,
    StreamTable,
    TableMirror,
)
from stream_constructs.protocol.manifest import read_manifest
from tests.support.cdk import properties, resources, table_props

SETTINGS = """
from dataclasses import dataclass
from enum import Enum
from stream_constructs import Settings

class Tone(Enum):
    WARM = 1

@dataclass(frozen=True)
class Sender:
    name: str
    tone: Tone

@dataclass(frozen=True, kw_only=True)
class MailSettings(Settings):
    senders: tuple[Sender, ...]
    copies: int | None = 1
"""


class Recipe(Handler):
    def __init__(self, bind):
        self._bind = bind

    def bind(self, binding):
        return self._bind(binding)


@dataclass(frozen=True, kw_only=True)
class Loose(Settings):
    count: int = 0
    extra: dict = field(default_factory=dict)


class NoDataclass(Settings):
    count: int = 0


@pytest.fixture
def code(folder):
    return lambda binding: PythonCode.from_folder(binding.scope, folder, "orders.handler")


def test_its_function_reads_typed_settings_and_generated_files(app, stack, orders, folder, code):
    (folder / "settings.py").write_text(SETTINGS)
    names = {"__name__": __name__}
    exec(SETTINGS, names)
    settings = names["MailSettings"](
        senders=(names["Sender"]("Caf\u00e9", names["Tone"].WARM),), copies=None
    )

    def bind(binding):
        files = {"data/greeting.txt": "Gr\u00fc\u00df Gott"}
        binding.create_function(code(binding).with_files(binding.scope, files), settings=settings)
        return HandlerConfig()

    orders(handler=Recipe(bind))
    variables = properties(stack, "AWS::Lambda::Function")["Environment"]["Variables"]
    del variables["STREAM_CONSTRUCTS_CONSUMER"]  # it holds tokens
    (asset,) = Path(app.synth().directory).glob("asset.*")
    read = (
        "from settings import *\n"
        "assert MailSettings.from_environment() == "
        "MailSettings(senders=(Sender('Caf\\u00e9', Tone.WARM),), copies=None)"
    )
    # -S leaves out the installed library, so everything must come from the zip.
    subprocess.run([sys.executable, "-S", "-c", read], cwd=asset, env=variables, check=True)
    assert (asset / "data/greeting.txt").read_bytes() == "Gr\u00fc\u00df Gott".encode()


def test_a_generated_file_is_part_of_the_hash(code, tmp_path):
    def asset(text):
        def bind(binding):
            binding.create_function(code(binding).with_files(binding.scope, {"a.txt": text}))
            return HandlerConfig()

        stack = Stack(App(outdir=str(tmp_path / text)), "Shop")
        StreamTable(stack, "Orders", table_props=table_props(), handler=Recipe(bind))
        return properties(stack, "AWS::Lambda::Function")["Code"]["S3Key"]

    assert asset("one") == asset("one") != asset("two")


def test_it_exposes_resources_and_declares_a_copy_to_verify(stack, orders, code):
    mirror = TableMirror(table="copy", omit=["card"])

    def bind(binding):
        binding.create_function(code(binding))
        return HandlerConfig(
            resources={"outbox": sqs.Queue(binding.scope, "Outbox")}, mirror=mirror
        )

    consumer = orders(handler=Recipe(bind)).consumer
    assert consumer.resources["outbox"].node.path == "Shop/Orders/Consumer/Outbox"
    assert read_manifest(consumer.node.find_child("Manifest").value, "").mirror == mirror


def test_a_later_stage_gets_its_own_settings_and_role(stack, orders, code):
    def bind(binding):
        binding.create_function(code(binding))
        _, permissions = binding.add_function("Sender", code(binding), settings=Loose(count=2))
        permissions.allow(["ses:SendEmail"], ["arn:aws:ses:::identity/example.com"])
        binding.add_function("Idle", code(binding))
        return HandlerConfig()

    orders(handler=Recipe(bind))
    functions, policies = (
        resources(stack, "AWS::Lambda::Function"),
        resources(stack, "AWS::IAM::Policy"),
    )
    (sender,) = (each["Properties"] for each in functions.values() if '"count":2' in str(each))
    (policy,) = (each["Properties"] for each in policies.values() if "ses:" in str(each))
    assert policy["Roles"] == [{"Ref": sender["Role"]["Fn::GetAtt"][0]}]


def test_claims_span_the_stacks_of_one_app_and_no_other(code, tmp_path):
    seen = []

    def bind(binding):
        binding.create_function(code(binding))
        earlier = binding.claim_sink("mailbox", "receipts", details=binding.scope.node.path)
        seen.append([claim.details for claim in earlier])
        return HandlerConfig()

    app = App(outdir=str(tmp_path / "out"))
    # The last two make their own apps, inside Node.
    for stack in Stack(app, "A"), Stack(app, "B"), Stack(), (alone := Stack()), alone:
        StreamTable(stack, f"T{len(seen)}", table_props=table_props(), handler=Recipe(bind))
    assert seen == [[], ["A/T0/Consumer"], [], [], ["Default/T3/Consumer"]]
    assert len(app.synth().stacks) == 2


def with_function(then, **arguments):
    def bind(binding, code):
        binding.create_function(code, **arguments)
        return then(binding, code)

    return bind


def configured(**config):
    return with_function(lambda *_: HandlerConfig(**config))


def with_settings(settings):
    return with_function(lambda *_: HandlerConfig(), settings=settings)


def generating(name, content="text"):
    return lambda binding, code: code.with_files(binding.scope, {name: content})


def add_alarm_twice(binding, code):
    for _ in range(2):
        binding.alarms.add("Bounces", binding.function.metric_errors(), broke="mail bounces.")


@pytest.mark.parametrize(
    ("bind", "message"),
    [
        (lambda binding, code: HandlerConfig(), "has no function yet"),
        (lambda binding, code: binding.permissions, "has no function yet"),
        (lambda binding, code: binding.create_function("mailer"), "must come from PythonCode"),
        (lambda binding, code: binding.use_function(code), "expected a Lambda function"),
        (with_function(lambda *_: None), "Recipe.bind must return a HandlerConfig, got None"),
        (with_function(lambda binding, code: binding.create_function(code)), "two functions"),
        (
            with_function(lambda binding, _: binding.permissions.allow("ses:SendEmail", ["*"])),
            "actions must be a list of one or more strings",
        ),
        (
            with_function(lambda b, _: b.permissions.allow(["ses:Send*"], ["*"], conditions=True)),
            "conditions must be a dict by operator, got True",
        ),
        (with_function(add_alarm_twice), "there are two alarms 'Bounces'"),
        (configured(replay="as-recorded"), "replay must be Replay.CURRENT_STATE"),
        (configured(no_backfill=True), "no_backfill must be the reason"),
        (configured(no_backfill=""), "no_backfill must give the reason"),
        (configured(resources={"outbox": "url"}), "must be a construct"),
        (configured(mirror=TableMirror(table="t", keep="total")), "could not read mirror"),
        (configured(mirror=TableMirror(table="t", where="a = 1")), "could not read mirror"),
        (configured(mirror=TableMirror(table="t", keep=[], omit=["a"])), "both keep and omit"),
        (with_function(None, runtime="python3.12"), "runtime must be Python 3.11 or later"),
        (with_function(None, defaults={"memory": 1}), "did you mean memory_size"),
        (with_function(None, defaults={"reserved_concurrent_executions": 0}), "throttles every"),
        (lambda binding, _: binding.claim_sink("kind", ["a"]), "each name as a string"),
        (lambda binding, _: binding.alarms.add("A", "Errors", broke="no."), "needs a metric"),
        (with_function(lambda binding, _: binding.permissions.allow_key("arn")), "takes a KMS key"),
        (configured(mirror=FunctionMirror()), "needs replay=Replay.CURRENT_STATE"),
        (
            configured(mirror=FunctionMirror(lag_seconds="1m"), replay=Replay.CURRENT_STATE),
            "could not read mirror",
        ),
        (configured(mirror={"table": "copy"}), "mirror must be a TableMirror"),
        (configured(mapping_defaults={"batchsize": 1}), "did you mean batch_size"),
        (with_settings({"count": 1}), "a @dataclass that extends Settings, got a dict"),
        (with_settings(NoDataclass()), "a @dataclass that extends Settings"),
        (with_settings(Loose(count="1")), "Loose.count must be int, got '1'"),
        (with_settings(Loose(extra={"a": Decimal(1)})), "JSON cannot hold a Decimal"),
        (generating("../outside"), "needs a plain path inside the zip"),
        (generating("/etc/passwd"), "needs a plain path inside the zip"),
        (generating("orders.py"), "clashes with a file"),
        (generating("stream_constructs"), "clashes with a file"),
        (generating("a.json", {"a": 1}), "must be text or bytes, got a dict"),
        (
            lambda binding, code: generating("a", binding.source.table.table_name)(binding, code),
            "holds a token",
        ),
    ],
)
def test_misuse_is_refused_with_the_fix(orders, code, bind, message):
    with pytest.raises(ConfigurationError, match=f"^Shop/Orders/Consumer.*{message}"):
        orders(handler=Recipe(lambda binding: bind(binding, code(binding))))


def test_a_recipe_that_was_not_called_is_named(orders):
    with pytest.raises(ConfigurationError, match="got the class ChangeLog; call it"):
        orders(handler=stream_constructs.recipes.ChangeLog)


def test_every_type_that_a_binding_hands_out_is_exported(orders, code):
    handed_out = []

    def bind(binding):
        binding.create_function(code(binding))
        binding.claim_sink("mailbox", "receipts")
        source = binding.source
        handed_out.extend(
            [binding, binding.alarms, binding.permissions, *binding.claims("mailbox")]
        )
        handed_out.extend([source, source.facts, source.schema, source.schema.view_type])
        return HandlerConfig()

    orders(handler=Recipe(bind))
    assert len(handed_out) == 8
    for value in handed_out:
        assert getattr(stream_constructs, type(value).__name__) is type(value)
