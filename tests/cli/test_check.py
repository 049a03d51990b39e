"""The command, on assemblies that the CDK wrote."""

import json
import shutil

import pytest
from aws_cdk import App, Environment, NestedStack, Stack, Stage
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_lambda as lambda_
from click.testing import CliRunner

from stream_constructs import StreamConsumer, StreamTable, recipes
from stream_constructs.cli.commands.check import check
from stream_constructs.cli.options import ExplainingGroup
from tests.support.cdk import key, table_props
from tests.support.deployed import deploy

LATEST = {"starting_position": lambda_.StartingPosition.LATEST}


def run(*arguments, env=None):
    group = ExplainingGroup(commands=[check])
    return CliRunner().invoke(group, ["check", *map(str, arguments)], env=env)


def ids(result):
    return sorted(finding["id"] for finding in json.loads(result.stdout)["findings"])


def synthesize(folder, *, view_type=None, nested_key="pk", consumer="Log", **audit_options):
    app = App(outdir=str(folder), context={"aws:cdk:enable-path-metadata": True})
    stage = Stage(app, "Prod", env=Environment(account="111111111111", region="eu-west-1"))
    shop = Stack(stage, "Shop")
    orders = StreamTable(shop, "Orders", table_props=table_props(), view_type=view_type)
    orders.add_consumer(consumer, handler=recipes.ChangeLog())
    inner = NestedStack(shop, "Inner")
    dynamodb.Table(NestedStack(inner, "Core"), "Legacy", partition_key=key(nested_key))
    StreamConsumer(inner, "Audit", table=orders.table, handler=recipes.ChangeLog(), **audit_options)
    dynamodb.TableV2(Stack(app, "Other"), "Table", partition_key=key())
    app.synth()
    return folder


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    return synthesize(tmp_path_factory.mktemp("earlier"))


@pytest.fixture(scope="module")
def harmful(tmp_path_factory):
    view_type = dynamodb.StreamViewType.NEW_IMAGE
    return synthesize(
        tmp_path_factory.mktemp("app"), view_type=view_type, nested_key="id", **LATEST
    )


HAZARDS = [
    "Prod/Shop/Inner/Audit/Mapping:mapping-collides",
    "Prod/Shop/Inner/Core/Legacy:replaced",
    "Prod/Shop/Orders:view-type-changed",
]


def test_hazards_are_found_in_stages_and_nested_stacks(earlier, harmful):
    result = run("--assembly", harmful, "--against", earlier, "--json")
    assert (result.exit_code, ids(result)) == (1, HAZARDS)


def test_each_hazard_is_printed_with_its_steps(earlier, harmful):
    output = run("--assembly", harmful, "--against", earlier).stdout
    assert "Prod/Shop/Orders: the view type changes from NEW_AND_OLD_IMAGES to NEW_IMAGE" in output
    assert "  2. Otherwise stop writes to the table" in output
    assert "--accept Prod/Shop/Orders:view-type-changed\n" in output
    assert output.endswith("3 hazards in 2 stacks.\n")


def test_a_harmless_change_prints_one_line(earlier, tmp_path, monkeypatch):
    synthesize(tmp_path / "cdk.out", batch_size=7)
    monkeypatch.chdir(tmp_path)
    result = run("--against", earlier)
    assert (result.exit_code, result.stdout) == (0, "0 hazards in 2 stacks.\n")


def test_renaming_a_consumer_restarts_it_and_leaves_its_dead_letters(earlier, tmp_path):
    result = run("--assembly", synthesize(tmp_path, consumer="New"), "--against", earlier, "--json")
    assert ids(result) == [
        "Prod/Shop/Orders/Log/Alarms/Topic:topic-replaced",
        "Prod/Shop/Orders/Log/DeadLetters/Bucket:moved",
        "Prod/Shop/Orders/New/Mapping:mapping-restarts",
    ]


@pytest.mark.parametrize(
    ("before", "after", "hazards"),
    [
        ("A B", "B A", ["Shop/Orders/A/Alarms/Topic:topic-replaced"]),
        ("A B", "B", ["Shop/Orders/A/Alarms/Topic:topic-replaced"]),
        ("A", "A B", []),
        (
            "A",
            "Consumer A",
            ["Shop/Orders/A/Alarms/Topic:topic-replaced", "Shop/Orders:name-changed"],
        ),
    ],
)
def test_a_change_to_a_tables_consumers(tmp_path, before, after, hazards):
    for consumers in before, after:
        app = App(outdir=str(tmp_path / consumers), context={"aws:cdk:enable-path-metadata": True})
        orders = StreamTable(Stack(app, "Shop"), "Orders", table_props=table_props())
        for id in consumers.split():
            orders.add_consumer(id, handler=recipes.ChangeLog())
        app.synth()
    assert (
        ids(run("--assembly", tmp_path / after, "--against", tmp_path / before, "--json"))
        == hazards
    )


@pytest.mark.parametrize("after", ["B", "B A", "C A B"])
def test_the_sweepers_alarm_may_pass_to_another_tables_topic(tmp_path, after):
    for tables in "A B", after:
        app = App(outdir=str(tmp_path / tables))
        stack = Stack(app, "Shop")
        for id in tables.split():
            StreamTable(stack, id, table_props=table_props(), handler=recipes.ChangeLog())
        app.synth()
    assert ids(run("--assembly", tmp_path / after, "--against", tmp_path / "A B", "--json")) == []


def test_the_check_passes_only_when_every_finding_is_accepted(earlier, harmful):
    accepts = [f"--accept={id}" for id in HAZARDS]
    assert run("--assembly", harmful, "--against", earlier, *accepts[1:]).exit_code == 1
    assert run("--assembly", harmful, "--against", earlier, *accepts).exit_code == 0


@pytest.mark.parametrize(("name", "status"), [("Other", 0), ("Prod/*", 1), ("Prod-Shop", 1)])
def test_stacks_can_be_chosen(earlier, harmful, name, status):
    assert run(name, "--assembly", harmful, "--against", earlier).exit_code == status


def test_a_mistyped_stack_is_an_error(earlier, harmful):
    result = run("Shp", "--assembly", harmful, "--against", earlier)
    assert result.exit_code == 2
    assert "no stack matches 'Shp'; the app has Other, Prod/Shop" in result.stderr


def test_an_assembly_is_not_compared_with_itself(earlier):
    result = run("--assembly", earlier, "--against", earlier)
    assert result.exit_code == 2
    assert "is the assembly itself" in result.stderr


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        ("manifest.json", None, "cannot read"),
        ("manifest.json", "{", "is not JSON"),
        ("manifest.json", "[]", "is no cloud assembly"),
        ("manifest.json", "{}", "holds no stacks"),
        ("manifest.json", '{"missing": [{"key": "vpc"}]}', "dummy values for context lookups"),
        ("Other.template.json", None, "cannot read"),
        ("Other.template.json", '{"Resources": {"Table": {}}}', "is no cloud assembly"),
    ],
)
def test_a_broken_assembly_gets_one_line(earlier, tmp_path, file, content, words):
    broken = shutil.copytree(earlier, tmp_path / "out", ignore=shutil.ignore_patterns("asset.*"))
    (broken / file).unlink()
    if content:
        (broken / file).write_text(content)
    result = run("--assembly", broken, "--against", earlier)
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 2
    assert words in line
    assert "run `cdk synth`" in line


@pytest.mark.e2e
def test_an_app_is_compared_with_its_deployed_stack(local_aws, tmp_path):
    source = """
        from aws_cdk import Stack
        from stream_constructs import StreamTable, recipes
        from tests.support.cdk import table_props

        shop = Stack(app, "Shop")
        StreamTable(shop, "Orders", table_props=table_props(), handler=recipes.ChangeLog())
    """
    deploy(local_aws, tmp_path, source)
    same = run("--assembly", local_aws.folder / "cdk.out", env=local_aws.variables)
    assert (same.exit_code, same.stdout) == (0, "0 hazards in 1 stack.\n")

    app = App(outdir=str(tmp_path / "next"), context={"aws:cdk:enable-path-metadata": True})
    shop = Stack(app, "Shop", env=Environment(account="000000000000", region="us-east-1"))
    indexes = [
        dynamodb.GlobalSecondaryIndexPropsV2(index_name=n, partition_key=key(n))
        for n in ("one", "two")
    ]
    props = table_props(global_secondary_indexes=indexes)
    StreamTable(shop, "Orders", table_props=props, handler=recipes.ChangeLog(), **LATEST)
    StreamTable(Stack(app, "Fresh"), "Orders", table_props=props)
    app.synth()
    changed = run("--assembly", tmp_path / "next", "--json", env=local_aws.variables)
    assert changed.exit_code == 1, changed.output
    assert json.loads(changed.stdout)["new"] == ["Fresh"]
    assert ids(changed) == [
        "Shop/Orders/Consumer/Mapping:mapping-collides",
        "Shop/Orders:too-many-index-changes",
    ]
