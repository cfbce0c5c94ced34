"""Keeps the finished units of unfinished files, so that a long file goes on where it stopped."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tinyomni.display import say
from tinyomni.records.entry import Entry
from tinyomni.records.result import UnitResult
from tinyomni.records.task import FileTask
from tinyomni.records.units import Role
from tinyomni.storage.folder import Folder
from tinyomni.store.saved_units import DAMAGE, PAGE_SUFFIX, UNITS, Page, SavedFile, SavedUnit, file_key, page_names


class Journal:
    def __init__(self, folder: Folder, settings: Mapping[str, Any]) -> None:
        self.folder, self.settings = folder, dict(settings)
        self.unsaved: dict[str, tuple[FileTask, dict[int, UnitResult]]] = {}
        self.needed_by: dict[str, set[str | None]] = {}  # for each page, the ids that are still unfinished

    def restore(
        self,
        tasks: Sequence[FileTask],
        is_done: Callable[[str], bool],
        is_stale: Callable[[Mapping[str, Any], Role, Entry], bool],
    ) -> None:
        """Gives each task the results that earlier runs saved for it. Those of other inputs stay for a later run."""
        by_settings: dict[str, dict[str, FileTask]] = {}
        for name, page in self._pages():
            if (settings := json.dumps(page.settings)) not in by_settings:
                by_settings[settings] = {file_key(task, page.settings): task for task in tasks}
            self.needed_by[name] = set()
            for file in page.files:
                if task := by_settings[settings].get(file.key):
                    for index, unit in file.units.items():
                        if not is_stale(page.settings, unit.role, task.entry):
                            task.results[index] = unit.result()
                id_ = task.entry.id if task else file.id
                if id_ is None or not is_done(id_):
                    self.needed_by[name].add(id_)

    def _pages(self) -> Iterator[tuple[str, Page]]:
        for name in page_names(self.folder):
            content = self.folder.read(name)
            try:
                page = Page.decode(content)
            except DAMAGE:
                say(f"Warning: {name} in {self.folder.uri} is damaged, so the units that it held are done again.")
                self.needed_by[name] = set()
            else:
                yield name, page

    def add(self, task: FileTask, index: int, result: UnitResult) -> None:
        if task.results.get(index) != result and not result.error:
            _, results = self.unsaved.setdefault(task.entry.id, (task, {}))
            results[index] = result

    def save(self, name: str, finished: set[str]) -> None:
        """Call once the finished files' rows are stored."""
        if files := [self._saved(*each) for id_, each in self.unsaved.items() if id_ not in finished]:
            path = f"{UNITS}/{name}{PAGE_SUFFIX}"
            self.folder.publish(path, Page(settings=self.settings, files=files).encode())
            self.needed_by[path] = {file.id for file in files}
        self.unsaved = {}
        for path, ids in list(self.needed_by.items()):
            ids -= finished
            if not ids:
                self.folder.remove(path)
                del self.needed_by[path]

    def _saved(self, task: FileTask, results: Mapping[int, UnitResult]) -> SavedFile:
        units = {index: SavedUnit.model_validate(result) for index, result in results.items()}
        return SavedFile(key=file_key(task, self.settings), id=task.entry.id, units=units)
