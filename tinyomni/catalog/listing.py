"""Finds the media in folders, bucket prefixes and globs."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tinyomni.catalog.versions import prepare_to_list
from tinyomni.storage.locations import filesystem, is_remote, resolve, version_of
from tinyomni.storage.retries import LISTING_DEADLINE_S, retrying

# Only what is surely not media. Everything else gets a row, whatever its extension.
_SIDECARS = (
    ".txt", ".md", ".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".xlsx", ".xml", ".xmp", ".aae", ".yaml",
    ".yml", ".html", ".srt", ".vtt", ".ass", ".scc", ".lrc", ".cue", ".m3u", ".m3u8", ".nfo", ".log", ".lst", ".md5",
    ".sha1", ".sha256", ".ini", ".db",
)  # fmt: skip
_HIDDEN = re.compile(r"(?:^|/)(?:\.|(?:__MACOSX|@eaDir|\$RECYCLE\.BIN|lost\+found)(?:/|$))")


class Listing:
    def __init__(self, exclude: str) -> None:
        self.exclude = exclude.rstrip("/") + "/"  # the job's own output
        self.skipped = 0
        self.folders: list[str] = []
        self.versions: dict[str, str] = {}  # of the remote files seen, so that they need not be listed twice

    def media(self, files: Iterable[str]) -> list[str]:
        found = [file for file in files if not file.startswith(self.exclude)]
        media = [file for file in found if not file.lower().endswith(_SIDECARS)]
        self.skipped += len(found) - len(media)
        return sorted(media)

    def walk(self, folder: str) -> Iterator[str]:
        if not is_remote(folder):
            yield from self._walk_local(folder, set())
            return
        storage, root = filesystem(folder)
        prepare_to_list(storage)
        for path, info in retrying(lambda: storage.find(root, detail=True), LISTING_DEADLINE_S).items():
            name = path.removeprefix(root).lstrip("/")
            if name and not name.endswith("/") and self._is_visible(name):
                yield (location := f"{folder.rstrip('/')}/{name}")
                self.versions[location] = version_of(info)

    def matches(self, pattern: str) -> list[str]:
        """The files that a glob names, and those in the folders that it names."""
        storage, path = filesystem(pattern)
        fixed = re.split(r"[*?\[]", path)[0].rpartition("/")[0]
        prefix = pattern.partition("://")[0] + "://" if is_remote(pattern) else ""
        files: list[str] = []
        folders: list[str] = []
        prepare_to_list(storage)
        for match, info in sorted(retrying(lambda: storage.glob(path, detail=True), LISTING_DEADLINE_S).items()):
            if self._is_visible(match.removeprefix(fixed)):
                (folders if info["type"] == "directory" else files).append(resolve(prefix + match))
        if "**" not in pattern:  # which has gone through the folders already
            files += [file for folder in folders for file in self.walk(folder)]
        return files

    def _walk_local(self, folder: str, ancestors: set[Path]) -> Iterator[str]:
        """Follows links, but not in circles. An unreadable folder is an error, not an empty one."""
        if (real := Path(folder).resolve()) in ancestors:
            return
        for child in list(os.scandir(folder)):
            if self._is_visible(child.name):
                path = child.path.removeprefix("./")
                yield from self._walk_local(path, ancestors | {real}) if child.is_dir() else [path]

    def _is_visible(self, relative_path: str) -> bool:
        hidden = _HIDDEN.search(relative_path) is not None
        self.skipped += hidden
        return not hidden
