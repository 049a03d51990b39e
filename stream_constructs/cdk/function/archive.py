"""What a zip holds, and handing that to the CDK."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import jsii
from aws_cdk import BundlingOptions, BundlingOutput, DockerImage, ILocalBundling, Stack
from aws_cdk import aws_lambda as lambda_

from stream_constructs.cdk.function.bundling_error import BundlingError
from stream_constructs.cdk.function.fingerprints import digest_files
from stream_constructs.cdk.function.package_cache import Packages
from stream_constructs.cdk.known import asked_once

_MIB = 2**20
_MAX_UNZIPPED = 250 * _MIB


@dataclass(frozen=True)
class Archive:
    """The content of a zip.

    Attributes:
        files: Each file or its content, by its path. These win over a package's.
        wheels_for: What the packages were chosen for.
    """

    files: Mapping[str, Path | bytes]
    packages: Sequence[Packages] = ()
    wheels_for: str = ""

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The bytes in each file, by its path."""
        sizes: dict[str, int] = {}
        for packages in self.packages:
            sizes.update(packages.sizes)
        for name, source in self.files.items():
            sizes[name] = len(source) if isinstance(source, bytes) else source.stat().st_size
        return sizes

    @cached_property
    def folders(self) -> set[str]:
        folders: set[str] = set()
        for name in self.sizes:
            while (name := name.rpartition("/")[0]) and name not in folders:
                folders.add(name)
        return folders

    def check(self) -> None:
        """Refuse what Lambda could not unpack."""
        if clashes := self.folders & self.sizes.keys():
            raise BundlingError(
                f"{min(clashes)} would be a file and a folder in the zip; rename or exclude one"
            )
        if (total := sum(self.sizes.values())) < _MAX_UNZIPPED:
            return
        by_top: Counter[str] = Counter()
        for name, size in self.sizes.items():
            by_top["".join(name.partition("/")[:2])] += size
        biggest = max(self.sizes, key=self.sizes.__getitem__)
        parts = dict(by_top.most_common(5)) | {biggest: self.sizes[biggest]}
        large = [f"{name} ({size // _MIB} MiB)" for name, size in parts.items() if size >= _MIB]
        raise BundlingError(
            f"the code is {total / _MIB:.1f} MiB unzipped, and Lambda takes less than "
            f"{_MAX_UNZIPPED // _MIB} MiB; the largest parts are {', '.join(large)}. Exclude what "
            "the function does not need, or deploy a container image with Handler.from_function"
        )

    def to_asset(self, stack: Stack) -> lambda_.Code:
        """Return an asset, which the CDK writes out only if none with its hash is staged."""
        digest = digest_files(self.files)
        parts = [digest, *(packages.digest for packages in self.packages)]
        parts += [self.wheels_for] if self.packages else []
        asset_hash = hashlib.sha256("\0".join(parts).encode()).hexdigest()
        assets = _assets_in(stack)
        if asset_hash not in assets:
            assets[asset_hash] = self._new_asset(asset_hash, digest)
        return assets[asset_hash]

    def _new_asset(self, asset_hash: str, digest: str) -> lambda_.Code:
        return lambda_.Code.from_asset(
            str(Path(__file__).parent),  # any folder that exists: the bundler brings the files
            asset_hash=asset_hash,
            bundling=BundlingOptions(
                image=_unused_image(),
                local=_Bundler(self.files, self.packages, digest),
                output_type=BundlingOutput.NOT_ARCHIVED,
            ),
        )


@asked_once
def _assets_in(stack: Stack) -> dict[str, lambda_.Code]:
    """Return a stack's assets by hash. Its functions may share one, but two stacks may not."""
    return {}


@cache
def _unused_image() -> DockerImage:
    return DockerImage.from_registry("unused")


@jsii.implements(ILocalBundling)
class _Bundler:
    def __init__(
        self, files: Mapping[str, Path | bytes], packages: Sequence[Packages], digest: str
    ) -> None:
        self._files = files
        self._packages = packages
        self._digest = digest

    def try_bundle(self, output_dir: str, *_: object, **__: object) -> bool:
        for packages in self._packages:
            for name in packages.sizes:
                _write(Path(output_dir, name), packages.folder / name)
        for name, source in self._files.items():
            _write(Path(output_dir, name), source)
        if digest_files(self._files) != self._digest:
            # The hash would stand for other content, in every later synthesis too.
            raise BundlingError("a file changed while it was being bundled; synthesize again")
        return True


def _write(destination: Path, source: Path | bytes) -> None:
    _make_folder(destination.parent)
    if isinstance(source, bytes):
        destination.write_bytes(source)
    else:
        shutil.copyfile(source, destination)
    # Lambda runs as another user, whatever umask the files were written under.
    runnable = isinstance(source, Path) and source.stat().st_mode & 0o100
    destination.chmod(0o755 if runnable else 0o644)


def _make_folder(folder: Path) -> None:
    if not folder.exists():
        _make_folder(folder.parent)
        folder.mkdir()
        folder.chmod(0o755)
