"""The package as someone else installs it, in an app with its own `lambda_handlers` folder."""

import json
import shutil
import subprocess
import sys

import pytest
import uv

from tests.support.paths import ROOT

pytestmark = pytest.mark.e2e

APP = """
import lambda_handlers
from aws_cdk import App, Stack, aws_dynamodb as dynamodb
from stream_constructs import Handler, StreamTable, recipes

assert lambda_handlers.OWNER == "the user"
app = App(outdir="cdk.out")
key = dynamodb.Attribute(name="pk", type=dynamodb.AttributeType.STRING)
stack = Stack(app, "Shop")
orders = StreamTable(
    stack,
    "Orders",
    table_props=dynamodb.TablePropsV2(partition_key=key),
    handler=Handler.from_asset("lambda_handlers", "orders.handler"),
)
copy = dynamodb.TableV2(stack, "Copy", partition_key=key)
orders.add_consumer("Copy", handler=recipes.Replication(copy))
app.synth()
"""


def run(*command, cwd):
    subprocess.run(command, cwd=cwd, check=True)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for name in ("stream_constructs", "lambda_handlers"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


def commit(folder):
    run("git", "init", "--quiet", cwd=folder)
    run("git", "add", ".", cwd=folder)
    author = (
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=false",
    )
    run("git", *author, "commit", "--quiet", "--message", "test", cwd=folder)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_works_in_someone_elses_app(repository, tmp_path, source):
    def run_uv(*arguments):
        run(uv.find_uv_bin(), "--quiet", *arguments, cwd=tmp_path)

    if source == "wheel":
        run_uv("build", repository, "--out-dir", "dist")  # by way of the source distribution
        (requirement,) = tmp_path.glob("dist/*.whl")
    elif shutil.which("git"):
        commit(repository)
        requirement = f"git+{repository.as_uri()}"
    else:
        pytest.skip("git is not installed")
    run_uv("venv", "--python", sys.executable, "env")
    run_uv(
        "pip", "install", "--python", "env", "--constraints", ROOT / "constraints.txt", requirement
    )
    assert not list(tmp_path.glob("env/lib/*/site-packages/lambda_handlers"))
    assert list(tmp_path.glob("env/lib/*/site-packages/stream_constructs/py.typed"))

    (tmp_path / "lambda_handlers").mkdir()
    (tmp_path / "lambda_handlers/__init__.py").write_text('OWNER = "the user"')
    (tmp_path / "lambda_handlers/orders.py").write_text(
        "from stream_constructs.runtime import each_change\nhandler = each_change(print)\n"
    )
    (tmp_path / "app.py").write_text(APP)
    run(tmp_path / "env/bin/python", "app.py", cwd=tmp_path)
    shutil.copytree(tmp_path / "cdk.out", tmp_path / "earlier")
    run(tmp_path / "env/bin/stream-constructs", "check", "--against", "earlier", cwd=tmp_path)

    # Each zip must load from its own files.
    template = json.loads((tmp_path / "cdk.out/Shop.template.json").read_text())
    functions = [
        r["Properties"]
        for r in template["Resources"].values()
        if r["Type"] == "AWS::Lambda::Function" and "S3Key" in r["Properties"]["Code"]
    ]
    assert len(functions) == 2
    for function in functions:
        asset = tmp_path / f"cdk.out/asset.{function['Code']['S3Key'].removesuffix('.zip')}"
        load = (
            "import os; os.environ['STREAM_CONSTRUCTS_SETTINGS'] = "
            """'{"mirror": {"table": "copy"}}';"""
            f"import {function['Handler'].rpartition('.')[0]}, stream_constructs;"
            "assert stream_constructs.__file__.startswith(os.getcwd())"
        )
        run(tmp_path / "env/bin/python", "-c", load, cwd=asset)
