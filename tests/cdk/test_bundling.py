import shutil
import tempfile
from pathlib import Path

import pytest
from aws_cdk import App, Stack
from aws_cdk import aws_lambda as lambda_
from aws_cdk.aws_s3_assets import Asset

from stream_constructs import ConfigurationError, Handler, StreamTable, recipes
from tests.support.cdk import resources, table_props
from tests.support.projects import write_wheel


@pytest.fixture
def bundle(tmp_path):
    def build(handler, **options):
        app = App(outdir=tempfile.mkdtemp(dir=tmp_path))
        StreamTable(
            Stack(app, "Shop"), "Orders", table_props=table_props(), handler=handler, **options
        )
        (asset,) = Path(app.synth().directory).glob("asset.*")
        return asset

    return build


def files_in(asset):
    return {str(path.relative_to(asset)) for path in asset.rglob("*") if path.is_file()}


def test_the_zip_holds_the_folder_and_the_runtime_and_no_clutter(bundle, folder):
    for name in (
        "data/rates.json",
        "__pycache__/x.pyc",
        "env/pyvenv.cfg",
        ".git/HEAD",
        "tests/test.py",
    ):
        (folder / name).parent.mkdir()
        (folder / name).touch()
    files = files_in(bundle(Handler.from_asset(folder, "orders.handler", exclude=["tests"])))
    ours = tuple(
        f"stream_constructs/{package}/"
        for package in ("runtime", "sdk", "protocol", "filters", "follow")
    )
    assert {name for name in files if not name.startswith(ours)} == {
        "orders.py",
        "data/rates.json",
        "stream_constructs/__init__.py",
    }
    assert "stream_constructs/runtime/handlers.py" in files


def test_lambda_can_read_every_file_whatever_its_mode(bundle, folder, handler):
    (folder / "orders.py").chmod(0o600)
    assert all(path.stat().st_mode & 0o004 for path in bundle(handler).rglob("*"))


def test_a_recipes_zip_holds_no_other_recipe(bundle):
    files = files_in(bundle(recipes.ChangeLog()))
    assert {name for name in files if "/recipes/" in name or "lambda_handlers/" in name} == {
        "lambda_handlers/__init__.py",
        "lambda_handlers/change_log/__init__.py",
        "lambda_handlers/change_log/handler.py",
        "stream_constructs/recipes/__init__.py",
        "stream_constructs/recipes/change_log/__init__.py",
        "stream_constructs/recipes/change_log/settings.py",
    }


def test_the_hash_follows_the_content_and_nothing_else(bundle, folder, handler, tmp_path):
    first = bundle(handler).name
    moved = shutil.copytree(folder, tmp_path / "elsewhere")
    (moved / "stale.pyc").touch()
    assert bundle(Handler.from_asset(moved, "orders.handler")).name == first
    (folder / "orders.py").write_text("def handler(event, context): return 1\n")
    assert bundle(handler).name != first


@pytest.mark.parametrize(
    ("architecture", "machine"),
    [(lambda_.Architecture.ARM_64, "aarch64"), (lambda_.Architecture.X86_64, "x86_64")],
)
def test_wheels_are_for_the_function_rather_than_this_machine(
    bundle, folder, handler, tmp_path, architecture, machine
):
    for python in ("cp311", "cp314"):
        for each in ("aarch64", "x86_64"):
            write_wheel(tmp_path, "native", tag=f"{python}-{python}-manylinux2014_{each}")
    (folder / "requirements.txt").write_text(
        "--no-index\n--find-links ..\nnative; python_version >= '3.14'\nstream-constructs\n"
    )
    asset = bundle(handler, function_options=lambda_.FunctionOptions(architecture=architecture))
    assert f"cp314-cp314-manylinux2014_{machine}" in (asset / "native.py").read_text()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("handler", "handler must be 'module.function'"),
        ("orders.py", "handler must be 'module.function'"),
        ("order.handler", r"needs order.py in the folder .* which has: orders.py"),
        ("orders.main", r"names a function that .*orders.py does not define"),
    ],
)
def test_a_handler_that_is_not_there_is_refused(orders, folder, name, message):
    with pytest.raises(ConfigurationError, match=message):
        orders(handler=Handler.from_asset(folder, name))


@pytest.mark.parametrize(
    "source",
    [
        "from logic import run as main",
        "from logic import *",
        "try:\n  main = 1\nfinally:\n  pass",
        "type Id = str\nmain = 1",
    ],
)
def test_a_handler_may_be_defined_in_any_way(bundle, folder, source):
    (folder / "app").mkdir()
    (folder / "logic.py").write_text("run = main = 1")
    (folder / "app/entry.py").write_text(source, encoding="utf-8-sig")
    assert "app/entry.py" in files_in(bundle(Handler.from_asset(folder, "app/entry.main")))


def test_a_missing_folder_is_refused(orders):
    with pytest.raises(ConfigurationError, match="the handler's folder 'nowhere' does not exist"):
        orders(handler=Handler.from_asset("nowhere", "orders.handler"))


def test_a_runtime_that_cannot_run_ours_is_refused(orders, folder):
    with pytest.raises(ConfigurationError, match=r"Python 3.11 or later, got python3.10"):
        orders(
            handler=Handler.from_asset(
                folder, "orders.handler", runtime=lambda_.Runtime.PYTHON_3_10
            )
        )


def test_a_sibling_folder_can_be_included(bundle, folder, tmp_path):
    (tmp_path / "common").mkdir()
    (tmp_path / "common/money.py").touch()
    handler = Handler.from_asset(folder, "orders.handler", include=["../common"])
    assert "common/money.py" in files_in(bundle(handler))


def test_a_stacks_functions_share_an_asset_only_if_their_code_is_the_same(app, folder, handler):
    def add_table(stack, id):
        StreamTable(stack, id, table_props=table_props(), handler=handler)

    def zips_in(stack):
        functions = resources(stack, "AWS::Lambda::Function").values()
        return [each["Properties"]["Code"]["S3Key"] for each in functions]

    shop, depot = Stack(app, "Shop"), Stack(app, "Depot")
    for stack, id in (shop, "Orders"), (shop, "Refunds"), (depot, "Parcels"):
        add_table(stack, id)
    (folder / "rates.json").write_text("{}")
    add_table(shop, "Invoices")
    orders, refunds, invoices = zips_in(shop)
    assert [orders] == [refunds] == zips_in(depot) != [invoices]
    assert sum(isinstance(each, Asset) for each in shop.node.find_all()) == 2
