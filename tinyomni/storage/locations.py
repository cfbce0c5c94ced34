"""Paths and URIs: where they point, and the file systems that open them."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

_options: dict[str, Any] = {}
_STAMPS = ("ETag", "etag", "mtime", "Last-Modified", "last_modified")
SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


def is_remote(location: str) -> bool:
    return "://" in location and bool(SCHEME.match(location)) and not location.startswith("file://")


def is_web(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


@contextmanager
def storage_options(options: Mapping[str, Any] | None) -> Iterator[None]:
    """Options for the file systems of this process: by protocol, or, at the top level, for every bucket."""
    before = dict(_options)
    _options.update(options or {})
    try:
        yield
    finally:
        _options.clear()
        _options.update(before)


def current_options() -> Mapping[str, Any]:
    return _options


def filesystem(location: str) -> tuple[fsspec.AbstractFileSystem, str]:
    if not is_remote(location):  # as is: fsspec would read "::" in a name as a chain of file systems
        return LocalFileSystem(), os.path.abspath(location)  # noqa: PTH100
    if is_web(location):  # a signature covers the URL exactly as it is spelled
        shared: dict[str, Any] = {"encoded": True} if "%" in location else {}
    else:
        shared = {name: value for name, value in _options.items() if name not in fsspec.available_protocols()}
    return fsspec.url_to_fs(location, **shared | _options.get(location.partition("://")[0], {}))


def version_of(info: Mapping[str, Any]) -> str:
    """From a file system's facts about a file, what changes when it is replaced."""
    stamp = next((info[key] for key in _STAMPS if info.get(key)), "")
    return f"{info['size']}:{stamp}".replace('"', "")  # a listing and a HEAD may quote an ETag differently


def job_folder() -> str | None:
    """Ray's temporary copy of a submitted job's working folder. Each node has its own, under another name."""
    folder = Path.cwd()
    return str(folder) if folder.parent.name == "working_dir_files" else None


def resolve(location: str, base: str = "") -> str:
    """Makes a location absolute. One inside the job's folder stays relative, to mean the same on every node."""
    if is_remote(location):
        return location
    if is_remote(base) and not location.startswith(("/", "file://")):
        scheme, _, folder = base.partition("://")
        return f"{scheme}://{os.path.normpath(f'{folder}/{location}')}"
    path = location if location.startswith("/") else f"{base}/{location}"
    if not base.startswith("/") or location.startswith(("~", "file://")):
        path = os.path.expanduser(location.removeprefix("file://"))  # noqa: PTH111
        path = os.path.abspath(os.path.join(base, path))  # noqa: PTH100, PTH118
    path = os.path.normpath(path)  # pathlib is too slow for a million rows
    if "working_dir_files" in path and (job := job_folder()) and Path(path).is_relative_to(job):
        return os.path.relpath(path, job)
    return path
