"""The folder that an export or a report is written to. It says that it is unfinished until the last file is in."""

from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tinyomni.errors import JobError, UsageError
from tinyomni.locations import resolve, storage_errors
from tinyomni.store.folder import STAGING, Folder
from tinyomni.store.lock import LEASES, LOCK, exclusive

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


@contextmanager
def filling(to: str, names: Collection[str], replaces: str | None = None) -> Iterator[Destination]:
    """`names` are all that will be written beside DATA. A finished folder is replaced only if it holds `replaces`."""
    location = resolve(to)
    with storage_errors(f"{location} cannot be written", "Give --to a folder that you can write to"):
        folder = Destination(location)
        present = {
            name for name in folder.sizes() if name not in (LOCK, LEASES) and not name.startswith((".", STAGING))
        }
    is_ours = UNFINISHED in present or replaces in present
    if present - {*names, DATA, CARD, UNFINISHED} or (present and not is_ours):
        raise UsageError(f"{folder.uri} holds a finished export or other files. Give --to a new or empty folder.")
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
