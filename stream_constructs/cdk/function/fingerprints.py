"""Hashing files, each once for as long as it does not change."""

import hashlib
import os
import stat
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from stream_constructs.cdk.function.exclusions import is_clutter


def fingerprint(source: Path | bytes) -> str:
    """Stand for what a zip keeps of a file: its content, and whether it can be run."""
    if isinstance(source, bytes):
        return _digest_of_content(source)
    status = source.stat()
    version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _digest(source, version) + ("x" if status.st_mode & stat.S_IXUSR else "")


def digest_files(files: Mapping[str, Path | bytes]) -> str:
    listing = "".join(f"{name}\0{fingerprint(files[name])}\0" for name in sorted(files))
    return hashlib.sha256(listing.encode(errors="surrogateescape")).hexdigest()


def folder_state(folder: Path) -> list[tuple[str, int, int, int]]:
    """Return what changes whenever a file in a folder does, without reading any."""
    return list(_versions_of_files(folder, {folder}))


def _versions_of_files(folder: Path, seen: set[Path]) -> Iterator[tuple[str, int, int, int]]:
    for path in sorted(folder.iterdir()):
        if not os.access(path, os.R_OK) or is_clutter(path) or path.suffix == ".egg-info":
            continue
        if path.is_file():
            status = path.stat()
            yield str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns
        elif path.is_dir() and (real := path.resolve()) not in seen:
            seen.add(real)
            yield from _versions_of_files(path, seen)


@lru_cache(maxsize=1024)
def _digest_of_content(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@lru_cache(maxsize=2**16)
def _digest(path: Path, _version: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
