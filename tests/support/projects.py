"""Users' projects to bundle, whose packages need no network."""

import json
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import uv
from aws_cdk import App, Stack
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from stream_constructs import PythonCode

HANDLER = "def handler(event, context): ...\n"

# A build backend that packs src/, and needs nothing installed.
_BACKEND = """
import pathlib, tomllib, zipfile

def build_wheel(folder, *_, **__):
    config = tomllib.loads(pathlib.Path("pyproject.toml").read_text())
    name, tag = config["project"]["name"], config["tool"]["backend"]["tag"]
    needs = "".join(f"Requires-Dist: {each.strip()}\\n" for each in open("needs.txt"))
    info = f"{name}-1.dist-info"
    with zipfile.ZipFile(f"{folder}/{name}-1-{tag}.whl", "w") as wheel:
        for path in pathlib.Path("src").rglob("*"):
            wheel.write(path, path.relative_to("src"))
        about = f"Metadata-Version: 2.1\\nName: {name}\\nVersion: 1\\n{needs}"
        wheel.writestr(f"{info}/METADATA", about)
        wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\\nTag: {tag}\\n")
        wheel.writestr(f"{info}/RECORD", "")
    return f"{name}-1-{tag}.whl"

build_editable = build_wheel
"""


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content, "utf-8")
    return folder


def write_wheel(folder, name, version="1.0", *, tag="py3-none-any", needs=(), source=""):
    folder.mkdir(exist_ok=True)
    stem = f"{name.replace('-', '_')}-{version}"
    path, info = folder / f"{stem}-{tag}.whl", f"{stem}.dist-info"
    about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem.partition('-')[0]}.py", f"{version=}\n{tag=}\n{source}")
        wheel.writestr(f"{info}/METADATA", about + "".join(f"Requires-Dist: {n}\n" for n in needs))
        wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n")
        wheel.writestr(f"{info}/entry_points.txt", f"[console_scripts]\n{name} = tool:main\n")
        wheel.writestr(f"{info}/RECORD", "")
    return path


def pyproject(name, needs=(), rest="", python=">=3.11"):
    return (
        f'[project]\nname = "{name}"\nversion = "1"\nrequires-python = "{python}"\n'
        f"dependencies = {json.dumps(needs)}\n{rest}"
    )


def write_package(folder, needs=(), *, tag="py3-none-any", dynamic=False):
    """Write a project that builds the package of its folder's name."""
    config = pyproject(folder.name, needs)
    if dynamic:
        config = f'[project]\nname = "{folder.name}"\ndynamic = ["version", "dependencies"]\n'
    config += '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    config += f'[tool.backend]\ntag = "{tag}"\n'
    source = {f"src/{folder.name}/__init__.py": "RATE = 1\n", "needs.txt": "\n".join(needs)}
    return write(folder, {"pyproject.toml": config, "backend.py": _BACKEND, **source})


def lock(folder):
    command = [uv.find_uv_bin(), "lock", "--quiet", "--python", sys.executable]
    subprocess.run(command, cwd=folder, check=True)


@dataclass
class Zip:
    """A staged asset, and the metadata of the construct that asked for it."""

    folder: Path
    metadata: list

    @property
    def hash(self):
        return self.folder.name

    @property
    def files(self):
        """All but the library's."""
        paths = (path.relative_to(self.folder) for path in self.folder.rglob("*") if path.is_file())
        return {path.as_posix() for path in paths if path.parts[0] != "stream_constructs"}

    @property
    def packages(self):
        return {path.stem for path in self.folder.glob("*.dist-info")}

    @property
    def warnings(self):
        return "\n".join(entry.data for entry in self.metadata if entry.type == "aws:cdk:warning")

    def evaluate(self, module, expression):
        """Import a module with nothing but the zip and the standard library."""
        command = [sys.executable, "-SEBc", f"import {module}; print({expression})"]
        return subprocess.check_output(command, cwd=self.folder, text=True).strip()


def build_zip(
    folder, handler="orders.handler", *, scratch, machine="ARM_64", change=None, context=None, **kw
):
    """Bundle a folder for a bare function, which is quicker than for a consumer."""
    app = App(outdir=tempfile.mkdtemp(dir=scratch), context=context)
    scope = Construct(Stack(app, "Shop"), "Orders")
    runtime = lambda_.Runtime.PYTHON_3_14
    code = PythonCode.from_folder(scope, folder, handler, **kw)
    asset = code.to_asset(Stack.of(scope), runtime, getattr(lambda_.Architecture, machine))
    function = lambda_.Function(scope, "Function", runtime=runtime, code=asset, handler=handler)
    if change:
        change(function)
    staged = Path(app.synth().directory).glob("asset.*")
    return Zip(next(staged, None), scope.node.metadata)
