"""Adds a run's rows to the output, in parts that are published by size and by age."""

import time
from collections import defaultdict
from datetime import UTC, datetime
from functools import lru_cache
from itertools import count
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tinyomni.errors import JobError
from tinyomni.records.task import FileTask
from tinyomni.rows.row import ROLE_COLUMNS, with_quality
from tinyomni.storage.errors import storage_errors
from tinyomni.store.journal import Journal
from tinyomni.store.parts import Parts
from tinyomni.store.schema import SCHEMA

PART_AGE_S = 20.0
_PART_ROWS, _PART_SEGMENTS = 5000, 50_000  # kept small, as `ray job stop` allows only 3 s for the last write
_RANK = {"error": 0, "partial": 1, "ok": 2}


class Writer:
    def __init__(self, parts: Parts, journal: Journal, run_name: str, run_id: str) -> None:
        self.parts, self.journal, self.settings, self.run_id = parts, journal, journal.settings, run_id
        self.names = (f"part-{run_name}-{number:06}" for number in count())
        self.name, self.flushed_at, self.replaced_any = next(self.names), time.monotonic(), False
        self.rows: list[tuple[FileTask, dict[str, Any]]] = []
        self.finished: set[str] = set()
        self.segments = 0
        self._old_part = lru_cache(2)(parts.table)

    def add(self, task: FileTask, row: dict[str, Any]) -> None:
        if row.get("error_kind") != "transient":  # or its saved units will serve again
            self.finished.add(row["id"])
        if task.old is not None:
            is_same_file = row["source_version"] == task.old.source_version
            if _RANK[row["status"]] < _RANK[task.old.status] and (is_same_file or row["status"] == "error"):
                return  # a failed redo must not destroy the text that there is
            self.replaced_any = True
        self.rows.append((task, row | {"run_id": self.run_id, "processed_at": datetime.now(UTC)}))
        self.segments += len(row.get("segments") or ())

    def flush_if_due(self) -> None:
        is_large = len(self.rows) >= _PART_ROWS or self.segments >= _PART_SEGMENTS
        if is_large or time.monotonic() - self.flushed_at >= PART_AGE_S:
            self.flush()

    def flush(self) -> None:
        advice = "Make room or restore access, and the same command goes on from the last saved part"
        with storage_errors(f"Results cannot be written to {self.parts.uri}", advice, JobError):
            # Interrupted here, the next flush writes the same name again, so no row is doubled.
            if self.rows:
                table = pa.Table.from_pylist(self._whole_rows(), SCHEMA)
                self.parts.write(f"{self.name}.parquet", table, self.settings)
            self.journal.save(self.name, self.finished)
        self.rows, self.finished, self.segments, self.name = [], set(), 0, next(self.names)
        self.flushed_at = time.monotonic()

    def _whole_rows(self) -> list[dict[str, Any]]:
        """A row that was redone in part gets the rest from the old one."""
        rows, lacking = {row["id"]: row for _, row in self.rows}, defaultdict[str, dict[str, str]](dict)
        for task, _ in self.rows:
            if task.old and task.kept_role:
                lacking[task.old.part][task.entry.id] = task.kept_role
        for part, roles in lacking.items():
            for old in self._old_part(part).filter(pc.field("id").isin(list(roles))).to_pylist():
                kept = {name: old[name] for name in ROLE_COLUMNS[roles[old["id"]]]}
                rows[old["id"]] = with_quality(rows[old["id"]] | kept)
        return list(rows.values())
