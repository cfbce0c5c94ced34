"""Keeps the finished units of unfinished files, so that a long file goes on where it stopped."""

import gzip
import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tinyomni.store.folder import Folder
from tinyomni.work import Answer, Work

UNITS = "_units"
_RECORDS = TypeAdapter(dict[str, dict[int, Answer]])


class Journal:
    def __init__(self, folder: Folder, settings: Mapping[str, Any]) -> None:
        self.folder, self.settings = folder, json.dumps(settings, sort_keys=True)
        self.unsaved: dict[str, tuple[Work, dict[int, Answer]]] = {}
        self.needed_by: dict[str, set[str]] = {}  # for each saved page, the ids that are still unfinished

    def restore(self, work: Iterable[Work]) -> None:
        """Gives each file the answers that earlier runs saved for it."""
        names = [f"{UNITS}/{name}" for name in self.folder.sizes(UNITS)]
        by_key = {self._key(each): each for each in work} if names else {}
        for name in names:
            self.needed_by[name] = set()
            try:
                records = _RECORDS.validate_json(gzip.decompress(self.folder.read(name)))
            except ValidationError, gzip.BadGzipFile, EOFError:  # another release's, or never published
                continue
            for key in records.keys() & by_key.keys():
                by_key[key].answers |= records[key]
                self.needed_by[name].add(by_key[key].entry.id)

    def add(self, work: Work, index: int, answer: Answer) -> None:
        if work.answers.get(index) != answer and not answer.result.error:
            self.unsaved.setdefault(work.entry.id, (work, {}))[1][index] = answer

    def save(self, name: str, finished: set[str]) -> None:
        """Call once the finished files' rows are stored."""
        if unfinished := {id_: each for id_, each in self.unsaved.items() if id_ not in finished}:
            records = {self._key(work): answers for work, answers in unfinished.values()}
            self.folder.publish(f"{UNITS}/{name}.json.gz", gzip.compress(_RECORDS.dump_json(records), 1))
            self.needed_by[f"{UNITS}/{name}.json.gz"] = set(unfinished)
        self.unsaved = {}
        for page, ids in list(self.needed_by.items()):
            ids -= finished
            if not ids:
                self.folder.remove(page)
                del self.needed_by[page]

    def _key(self, work: Work) -> str:
        return hashlib.sha256(
            repr((work.entry.id, work.entry.source, work.kept_role, self.settings)).encode()
        ).hexdigest()
