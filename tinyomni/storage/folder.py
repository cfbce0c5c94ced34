"""The files in an output folder, on a disk or in a bucket. Each appears whole or not at all."""

import os
import posixpath
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tinyomni.storage.locations import filesystem, is_remote
from tinyomni.storage.redaction import storable
from tinyomni.storage.retries import TRANSFER_DEADLINE_S, retrying

STAGING = "_staging"


class Folder:
    def __init__(self, location: str) -> None:
        self.location, self.uri, self.is_remote = location, storable(location), is_remote(location)
        self.storage, root = filesystem(location)
        self.root = root.rstrip("/")
        self.guard: Callable[[], None] = lambda: None  # raises if this run may no longer write

    def call[T](self, action: Callable[[], T]) -> T:
        return retrying(action, TRANSFER_DEADLINE_S) if self.is_remote else action()

    def sizes(self, subfolder: str = "") -> dict[str, int]:
        """Of the files and folders directly in it, in the order of their names."""
        path = f"{self.root}/{subfolder}".rstrip("/")
        self.storage.invalidate_cache(path)
        try:
            if not self.is_remote:  # fsspec fails if a file goes between its listing and its size
                return dict(sorted(filter(None, map(_name_and_size, Path(path).iterdir()))))
            listed = self.call(lambda: self.storage.ls(path, detail=True))
        except FileNotFoundError:
            return {}
        named = ((info["name"].rstrip("/"), info["size"]) for info in listed)
        return dict(sorted((posixpath.basename(name), size) for name, size in named if name != path))

    def read(self, name: str) -> bytes:
        return bytes(self.call(lambda: self.storage.cat_file(f"{self.root}/{name}")))

    def publish(self, name: str, content: bytes) -> None:
        """An object store shows only whole uploads; a disk needs a rename."""
        self.guard()
        if self.is_remote:
            self.call(lambda: self.storage.pipe_file(f"{self.root}/{name}", content))
            return
        target = Path(self.root, name)
        target.parent.mkdir(parents=True, exist_ok=True)
        staging = target.with_name(f"{STAGING}-{secrets.token_hex(4)}")
        try:
            with staging.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            staging.replace(target)
        finally:
            staging.unlink(missing_ok=True)
        _sync(target.parent)  # before any older copy of these rows is removed

    def remove(self, name: str) -> None:
        self.guard()
        with suppress(FileNotFoundError):
            self.call(lambda: self.storage.rm_file(f"{self.root}/{name}"))


def _name_and_size(path: Path) -> tuple[str, int] | None:
    with suppress(FileNotFoundError):
        return path.name, path.lstat().st_size
    return None


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    with suppress(OSError):  # some network file systems cannot
        os.fsync(descriptor)
    os.close(descriptor)
