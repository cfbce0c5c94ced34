"""An output's record of its runs, and of the checkpoints and settings that it keeps to."""

import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from typing import Any

from tinyomni.model.checkpoint import Checkpoint
from tinyomni.store.folder import Folder

PINS, RUNS = "_pins.json", "_runs"


@dataclass(frozen=True)
class Pins:
    checkpoints: tuple[Checkpoint, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: Folder) -> Pins:
        try:
            stored = json.loads(folder.read(PINS))
        except FileNotFoundError:
            return cls()
        pinned = (Checkpoint(**each | {"files": tuple(each["files"])}) for each in stored["checkpoints"])
        return cls(tuple(pinned), stored["settings"])

    def updated(self, used: Sequence[Checkpoint], settings: Mapping[str, Any]) -> Pins:
        """Other models stay pinned, as the output may go back to them."""
        return Pins(tuple({each.name: each for each in (*self.checkpoints, *used)}.values()), settings)

    def save(self, folder: Folder) -> None:
        folder.publish(PINS, json.dumps(asdict(self), indent=1).encode())


def run_names(folder: Folder) -> list[str]:
    return [name.removesuffix(".json") for name in folder.sizes(RUNS) if name.endswith(".json")]


def record_run(folder: Folder, name: str, facts: Mapping[str, Any]) -> None:
    folder.publish(f"{RUNS}/{name}.json", json.dumps(facts, indent=1).encode())


def past_runs(folder: Folder) -> list[dict[str, Any]]:
    with ThreadPoolExecutor(16) as threads:
        return list(threads.map(lambda name: json.loads(folder.read(f"{RUNS}/{name}.json")), run_names(folder)))
