"""The folder that an export, a report or a model is written to. A marker says that it is unfinished."""

from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tinyomni.errors import JobError, UsageError
from tinyomni.storage.errors import storage_errors
from tinyomni.storage.folder import STAGING, Folder
from tinyomni.storage.locations import resolve
from tinyomni.storage.lock import LEASES, LOCK, exclusive

UNFINISHED, CARD, DATA = "_UNFINISHED", "README.md", "data"
_REQUESTS_AT_ONCE = 32
# Its list of files also keeps `datasets.load_dataset` from loading the shards so far.
_PLACEHOLDER = f"""---
configs:
- config_name: unfinished
  data_files: this-export-is-unfinished.parquet
---
This export is unfinished, as long as {UNFINISHED} is here. The same command does it again.
"""


class Destination(Folder):
    def put(self, files: Mapping[str, bytes]) -> None:
        """Quickly, and not one by one atomically: the marker covers them all."""
        paths = {f"{self.root}/{name}": content for name, content in files.items()}
        if self.is_remote:
            self.call(lambda: self.storage.pipe(paths))
            return
        for folder in {path.rpartition("/")[0] for path in paths}:
            Path(folder).mkdir(parents=True, exist_ok=True)
        for path, content in paths.items():
            with open(path, "wb") as file:  # noqa: PTH123 (pathlib is too slow for a million files)
                file.write(content)

    def clear(self, name: str) -> None:
        """A file or a folder. A bucket's `rm` would read a * or a [ in the path as a pattern."""
        self.storage.invalidate_cache()
        if self.is_remote:
            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
                found = self.storage.find(f"{self.root}/{name}")
                list(threads.map(self.remove, (path.removeprefix(f"{self.root}/") for path in found)))
        else:
            self.storage.rm(f"{self.root}/{name}", recursive=True)


def unused_folder(
    location: str, option: str, result: str, markers: Collection[str | None], is_own: Callable[[str], bool]
) -> tuple[Destination, set[str]]:
    """The folder, and the names that an earlier attempt left in it. It must be new, empty, or hold a marker."""
    location = resolve(location)
    with storage_errors(f"{location} cannot be written", f"Give {option} a folder that you can write to"):
        folder = Destination(location)
        present = {name for name in folder.sizes() if not name.startswith((".", STAGING))} - {LOCK, LEASES}
    if present and (present.isdisjoint(markers) or not all(map(is_own, present))):
        raise UsageError(f"{folder.uri} holds a finished {result} or other files. Give {option} a new or empty folder.")
    return folder, present


@contextmanager
def filling(to: str, names: Collection[str], replaces: str | None = None) -> Iterator[Destination]:
    """`names` are all that will be written beside DATA. A finished folder is replaced only if it holds `replaces`."""
    own = {*names, DATA, CARD, UNFINISHED}
    folder, present = unused_folder(to, "--to", "export", {UNFINISHED, replaces}, own.__contains__)
    advice = "Make room or restore access, and run the same command"
    with storage_errors(f"Writing to {folder.uri} failed", advice, JobError), exclusive(folder):
        folder.publish(UNFINISHED, b"")
        folder.publish(CARD, _PLACEHOLDER.encode())
        for name in present - {UNFINISHED, CARD}:
            folder.clear(name)
        yield folder
        folder.remove(UNFINISHED)
        folder.remove(LOCK)


def require_outside(to: str, output: str) -> None:
    if f"{resolve(to).rstrip('/')}/".startswith(f"{resolve(output).rstrip('/')}/"):
        raise UsageError("Other files inside the output would spoil it for Parquet readers. Give --to another folder.")
