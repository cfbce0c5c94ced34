"""_pins.json: the checkpoints, settings and defaults that an output keeps to."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import BaseModel

from tinyomni.model.hub.checkpoint import Checkpoint
from tinyomni.storage.folder import Folder
from tinyomni.store import format_1
from tinyomni.store.parts import newer_release
from tinyomni.store.schema import FORMAT_VERSION

PINS = "_pins.json"


class PinnedCheckpoint(BaseModel, from_attributes=True):
    name: str
    revision: str
    files: tuple[str, ...]
    is_local: bool


class Pins(BaseModel):
    format: int = FORMAT_VERSION
    checkpoints: list[PinnedCheckpoint] = []
    settings: dict[str, Any] = {}  # of the last run that did work
    defaults: dict[str, Any] = {}  # each as it was when the output first met it

    @classmethod
    def load(cls, folder: Folder) -> Self:
        try:
            stored = json.loads(folder.read(PINS))
        except FileNotFoundError:
            return cls()
        if "format" not in stored:
            stored["defaults"] = format_1.DEFAULTS
        elif stored["format"] > FORMAT_VERSION:
            raise newer_release(folder)
        return cls.model_validate(stored)

    def save(self, folder: Folder) -> None:
        folder.publish(PINS, json.dumps(self.model_dump(), indent=1).encode())

    def pinned(self) -> list[Checkpoint]:
        return [Checkpoint(each.name, each.revision, each.files, each.is_local) for each in self.checkpoints]

    def updated(self, used: Sequence[Checkpoint], settings: Mapping[str, Any], defaults: Mapping[str, Any]) -> Pins:
        """Other models stay pinned, as the output may go back to them."""
        checkpoints = [*self.checkpoints, *map(PinnedCheckpoint.model_validate, used)]
        newest = {each.name: each for each in checkpoints}
        return Pins(checkpoints=list(newest.values()), settings=dict(settings), defaults={**self.defaults, **defaults})
