"""An output's record of its runs."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tinyomni.storage.folder import Folder

RUNS = "_runs"


def run_names(folder: Folder) -> list[str]:
    return [name.removesuffix(".json") for name in folder.sizes(RUNS) if name.endswith(".json")]


def record_run(folder: Folder, name: str, facts: Mapping[str, Any]) -> None:
    folder.publish(f"{RUNS}/{name}.json", json.dumps(facts, indent=1).encode())


def past_runs(folder: Folder) -> list[dict[str, Any]]:
    with ThreadPoolExecutor(16) as threads:
        return list(threads.map(lambda name: json.loads(folder.read(f"{RUNS}/{name}.json")), run_names(folder)))
