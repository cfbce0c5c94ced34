"""An output during a run: claims it, tells what is left to do, and adds rows."""

import fcntl
import json
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from tinyomni.entry import Entry
from tinyomni.errors import JobError, UsageError
from tinyomni.locations import current_versions, is_remote, resolve, storable, storage_errors
from tinyomni.store.parts import Parts
from tinyomni.store.schema import FORMAT_KEY, FORMAT_VERSION, SCHEMA, SETTINGS_KEY

_PART_ROWS, _PART_AGE_S = 20_000, 30.0
_SOURCE = ["uri", "range_start", "range_end", "audio_track", "expected_language", "prompt", "source_version"]


@dataclass(frozen=True)
class Plan:
    entries: list[Entry]  # still to do
    settings: dict[str, Any]
    statuses: dict[str, str]  # of the rows that the output has, by id
    failed_kept: int
    replaced: int  # entries whose file has changed since its row was written


class Output:
    def __init__(self, location: str) -> None:
        self.location = resolve(location)
        self.uri = storable(self.location)
        self._lock_file: IO[str] | None = None

    def __enter__(self) -> "Output":
        with storage_errors(f"The output {self.uri} cannot be written", "Give --out a folder that you can write to"):
            self.parts = parts = Parts(self.location)
            if foreign := sorted(set(parts.visible()) - set(parts.names())):
                raise UsageError(
                    f"{self.uri} holds other files, such as {foreign[0]}. Give --out a new or empty folder."
                )
            if not is_remote(self.location):
                Path(parts.root).mkdir(parents=True, exist_ok=True)
                self._lock()
            parts.publish("_probe", b"")  # find out now, not after an hour of work
            parts.remove("_probe")
        return self

    def __exit__(self, *_: object) -> None:
        if self._lock_file is not None:
            self._lock_file.close()

    def _lock(self) -> None:
        """The kernel releases this lock when its holder dies."""
        self._lock_file = Path(self.parts.root, "_lock").open("a")  # noqa: SIM115
        try:
            fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock_file.close()
            raise UsageError(f"Another run is writing to {self.uri}. Wait for it, or give another --out.") from None

    def plan(self, entries: Sequence[Entry], settings: dict[str, Any], retry_failed: bool) -> Plan:
        statuses: dict[str, str] = {}
        sources: dict[str, tuple[Any, ...]] = {}
        rows = 0
        with storage_errors(f"The output {self.uri} cannot be read", "Check your access to it"):
            for name in self.parts.names():
                table = self.parts.read(name, ["id", "status", *_SOURCE])
                self._require_same(json.loads(table.schema.metadata[SETTINGS_KEY]), settings)
                ids = table["id"].to_pylist()
                statuses.update(zip(ids, table["status"].to_pylist(), strict=True))
                sources.update(zip(ids, zip(*table.select(_SOURCE).to_pydict().values(), strict=True), strict=True))
                rows += len(table)
            if rows > len(statuses):  # a run was killed while it replaced rows
                self._drop_replaced_rows()
        kept = {"ok"} if retry_failed else {"ok", "partial", "error"}
        known = [entry for entry in entries if statuses.get(entry.id) in kept]
        now = current_versions([entry.location for entry in known])
        done = {e.id for e, version in zip(known, now, strict=True) if _is_same(e, version, sources[e.id])}
        failed_kept = sum(statuses[done_id] != "ok" for done_id in done)
        to_do = [entry for entry in entries if entry.id not in done]
        return Plan(to_do, settings, statuses, failed_kept, len(known) - len(done))

    def _require_same(self, stored: dict[str, Any], settings: dict[str, Any]) -> None:
        if changed := [name for name, value in stored.items() if settings.get(name) != value]:
            details = "; ".join(f"--{n.replace('_', '-')} was {stored[n]!r}, is {settings.get(n)!r}" for n in changed)
            raise UsageError(f"{self.uri} was made with other settings ({details}). Use those, or give another --out.")

    @contextmanager
    def writer(self, plan: Plan) -> Iterator["Writer"]:
        writer = Writer(self.parts, plan)
        try:
            yield writer
        finally:
            writer.flush()
            if writer.replaced_any:
                self._drop_replaced_rows()

    def _drop_replaced_rows(self) -> None:
        newer: set[str] = set()
        for name in reversed(self.parts.names()):
            ids = self.parts.read(name, ["id"])["id"].to_pylist()
            if replaced := newer.intersection(ids):
                if len(replaced) == len(ids):
                    self.parts.remove(name)
                else:
                    self.parts.write(name, self.parts.read(name).filter(~pc.field("id").isin(list(replaced))))
            newer.update(ids)


def _is_same(entry: Entry, version: str | None, source: tuple[Any, ...]) -> bool:
    """A file that cannot be looked at now keeps its row."""
    return source[:-1] == entry.source and version in (None, source[-1])


class Writer:
    def __init__(self, parts: Parts, plan: Plan) -> None:
        self.parts, self.statuses = parts, plan.statuses
        self.run_id = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"
        self.prefix = f"part-{parts.next_run_number():06}-{self.run_id}"
        self.schema = SCHEMA.with_metadata({FORMAT_KEY: str(FORMAT_VERSION), SETTINGS_KEY: json.dumps(plan.settings)})
        self.rows: list[dict[str, Any]] = []
        self.part_number, self.flushed_at, self.replaced_any = 0, time.monotonic(), False

    def add(self, row: dict[str, Any]) -> None:
        before = self.statuses.get(row["id"])
        if before in ("ok", "partial") and row["status"] == "error":
            return  # a failed redo must not destroy the text that there is
        self.replaced_any |= before is not None
        self.rows.append(row | {"run_id": self.run_id, "processed_at": datetime.now(UTC)})

    def flush_if_due(self) -> None:
        if len(self.rows) >= _PART_ROWS or time.monotonic() - self.flushed_at >= _PART_AGE_S:
            self.flush()

    def flush(self) -> None:
        if not self.rows:
            return
        advice = "Make room or restore access, and the same command goes on from the last saved part"
        with storage_errors(f"Results cannot be written to {self.parts.location}", advice, JobError):
            # Interrupted here, the next flush writes the same name again, so no row is doubled.
            self.parts.write(
                f"{self.prefix}-{self.part_number:06}.parquet", pa.Table.from_pylist(self.rows, self.schema)
            )
        self.rows, self.part_number, self.flushed_at = [], self.part_number + 1, time.monotonic()
