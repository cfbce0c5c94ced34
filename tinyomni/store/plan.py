"""Compares the inputs with an output's rows, and tells what is left to do and why."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tinyomni.catalog.inputs import Found
from tinyomni.catalog.versions import ABSENT, current_versions
from tinyomni.config import JobConfig
from tinyomni.display import clock, count
from tinyomni.errors import UsageError
from tinyomni.locations import storable
from tinyomni.media.units import Role
from tinyomni.store.parts import Parts, settings_of
from tinyomni.store.staleness import dependencies, differences, roles_of
from tinyomni.work import OldRow, Work

REASONS = {
    "new": "new",
    "changed": "changed since it was done",
    "stale": "made with other settings",
    "transient": "could not be read last time",
    "failed": "failed before",
}
_SOURCE = ["uri", "range_start", "range_end", "audio_track", "expected_language", "prompt"]
_STATE = ["id", "status", "error_kind", "source_version", "kind", "duration_s", "heard_track"]
_FEW_ROWS, _PRUNABLE_SHARE = 100, 0.1


@dataclass
class Plan:
    settings: Mapping[str, Any]
    by_reason: dict[str, list[Work]] = field(default_factory=lambda: {reason: [] for reason in REASONS})
    done: int = 0
    failed_kept: int = 0
    was: dict[str, Any] = field(default_factory=dict)  # the old value of each setting that makes some row stale
    stale_s: float = 0.0
    stale_elsewhere: int = 0  # rows whose files are not among the inputs
    vanished: dict[str, str] = field(default_factory=dict)  # the rows to prune: URIs by id
    has_doubles: bool = False  # as a run was killed while it replaced rows

    @property
    def work(self) -> list[Work]:
        return [work for some in self.by_reason.values() for work in some]

    def staleness(self) -> str:
        changes = (f"--{n.replace('_', '-')} was {was!r}, is {self.settings[n]!r}" for n, was in self.was.items())
        stale = self.by_reason["stale"]
        amount = count(len(stale), "file") + (f" ({clock(self.stale_s)} of media)" if self.stale_s else "")
        if kept := Counter("transcripts" if w.kept_role == "speech" else "captions" for w in stale if w.kept_role):
            amount += "".join(f", keeping the {what} of {count(videos, 'video')}" for what, videos in kept.items())
        others = (
            f", and leave {count(self.stale_elsewhere, 'row')} outside these inputs" if self.stale_elsewhere else ""
        )
        return f"{'; '.join(changes)}. --redo-stale would redo {amount}{others}"


def make_plan(parts: Parts, found: Found, settings: Mapping[str, Any], job: JobConfig) -> Plan:
    plan, names, entries = Plan(settings), parts.names()[::-1], found.entries
    tables = dict(zip(names, parts.tables(names, _STATE + _SOURCE), strict=True))
    known = (entries[id_].location for table in tables.values() for id_ in table["id"].to_pylist() if id_ in entries)
    versions = current_versions(location for location in known if location not in found.versions)
    versions |= found.versions
    seen: set[str] = set()
    strays: dict[str, str] = {}
    for name, table in tables.items():
        old_settings = settings_of(table)
        outdated = cache(partial(_outdated, plan, old_settings)) if differences(old_settings, settings) else None
        for (id_, status, error_kind, version, kind, duration_s, track), source in _rows(table):
            if id_ in seen:
                plan.has_doubles = True
                continue
            seen.add(id_)
            is_stale, kept_role = False, None
            if outdated and status != "error":
                roles = roles_of(kind, duration_s is not None, track is not None)
                is_stale, kept_role = outdated(roles, bool(source[-1]), bool(source[-2]))
            if (entry := entries.get(id_)) is None:
                strays[id_] = source[0]
                plan.stale_elsewhere += is_stale
                continue
            now = versions.get(entry.location)
            reason: str | None
            if source != entry.source:
                reason = "changed"
            elif now == ABSENT:
                reason = "failed" if job.retry_failed and status == "error" else None
            elif error_kind == "transient":
                reason = "transient"
            elif now not in (None, version):
                reason = "changed"
            else:
                reason = "failed" if job.retry_failed and status != "ok" else "stale" if is_stale else None
            if reason is None:
                plan.done += 1
                plan.failed_kept += status != "ok"
                continue
            plan.stale_s += (duration_s or 0) if reason == "stale" else 0
            kept_role = kept_role if reason == "stale" and status == "ok" else None
            work = Work(entry, OldRow(name, status, version), kept_role, reason in ("transient", "failed"))
            plan.by_reason[reason].append(work)
    plan.by_reason["new"] = [Work(entry) for entry in entries.values() if entry.id not in seen]
    if job.prune:
        plan.vanished = _vanished(strays, found, job.max_prune)
    return plan


def _rows(table: pa.Table) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
    state, source = ([_values(table[name]) for name in names] for names in (_STATE, _SOURCE))
    return zip(zip(*state, strict=True), zip(*source, strict=True), strict=True)


def _values(column: pa.ChunkedArray) -> list[Any]:
    return [None] * len(column) if pc.all(column.is_null()).as_py() else list(column.to_pylist())


def _outdated(
    plan: Plan, old: Mapping[str, Any], roles: tuple[Role, ...], has_own_prompt: bool, has_own_language: bool
) -> tuple[bool, Role | None]:
    """Whether such a row is stale, and if only in part, the role that is not. Notes the settings at fault."""
    changed = differences(old, plan.settings)
    causes = {role: changed & dependencies(role, old, has_own_prompt, has_own_language) for role in roles}
    plan.was |= {name: old.get(name) for names in causes.values() for name in sorted(names)}
    return any(causes.values()), next((role for role in roles if not causes[role]), None)


def _vanished(strays: Mapping[str, str], found: Found, limit: int | None) -> dict[str, str]:
    if not found.folders:
        raise UsageError(
            "--prune acts only under an INPUT that is a folder or a bucket prefix. Give one, or leave it out."
        )
    vanished: dict[str, str] = {}
    for folder in (storable(folder).rstrip("/") + "/" for folder in found.folders):
        inside = {id_: uri for id_, uri in strays.items() if uri.startswith(folder) and "\\x" not in uri}
        # A listing leaves out hidden files and sidecars, which may still have been named in an earlier run.
        versions = current_versions(inside.values())
        gone = {id_: uri for id_, uri in inside.items() if versions.get(uri) == ABSENT}
        rows = len(inside) + sum(entry.uri.startswith(folder) for entry in found.entries.values())
        if limit is None and len(gone) > max(min(_FEW_ROWS, rows / 2), _PRUNABLE_SHARE * rows):
            limit = 0
        vanished |= gone
    if limit is not None and len(vanished) > limit:
        raise UsageError(
            f"--prune would remove {count(len(vanished), 'row')}, such as that of {next(iter(vanished.values()))}. "
            f"Check that the storage is whole; if the files are really gone, add --max-prune {len(vanished)}."
        )
    return vanished
