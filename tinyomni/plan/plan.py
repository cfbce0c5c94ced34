"""Compares the inputs with an output's rows, and tells what is left to do and why."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tinyomni.catalog.inputs import InputSet
from tinyomni.catalog.versions import ABSENT, current_versions
from tinyomni.config import JobConfig
from tinyomni.display import clock, count
from tinyomni.options import flag
from tinyomni.plan.pruning import vanished_rows
from tinyomni.plan.staleness import Staleness, filled_columns, roles_of
from tinyomni.plan.terms import ids_near_new_terms
from tinyomni.records.entry import SOURCE_COLUMNS
from tinyomni.records.task import FileTask, StoredRow
from tinyomni.records.units import Role
from tinyomni.settings import ResolvedSettings
from tinyomni.store.parts import Parts, masked, newest_masks, settings_of

REASONS = {
    "new": "new",
    "changed": "changed since it was done",
    "stale": "made with other settings",
    "terms": "has words near a new term",
    "transient": "could not be read last time",
    "failed": "failed before",
}
_STATE = ["id", "status", "error_kind", "source_version", "kind", "duration_s", "heard_track"]
_EXAMPLES = 10


@dataclass
class Plan:
    staleness: Staleness
    by_reason: dict[str, list[FileTask]] = field(default_factory=lambda: {reason: [] for reason in REASONS})
    done: int = 0
    failed_kept: int = 0
    was: dict[str, Any] = field(default_factory=dict)  # the old value of each setting that makes some row stale
    stale_s: float = 0.0
    stale_elsewhere: int = 0  # rows whose files are not among the inputs
    vanished: dict[str, str] = field(default_factory=dict)  # the rows to prune: URIs by id
    unreachable: set[str] = field(default_factory=set)  # files that could not be read last time, and are still missing
    has_doubles: bool = False  # as a run was killed while it replaced rows

    @property
    def tasks(self) -> list[FileTask]:
        return [task for some in self.by_reason.values() for task in some]

    def describe_staleness(self) -> str:
        changes = (f"{flag(name)} was {was!r}, is {self.staleness.current[name]!r}" for name, was in self.was.items())
        stale = self.by_reason["stale"]
        amount = count(len(stale), "file") + (f" ({clock(self.stale_s)} of media)" if self.stale_s else "")
        if kept := Counter("transcripts" if w.kept_role == "speech" else "captions" for w in stale if w.kept_role):
            amount += "".join(f", keeping the {what} of {count(videos, 'video')}" for what, videos in kept.items())
        others = (
            f", and leave {count(self.stale_elsewhere, 'row')} outside these inputs" if self.stale_elsewhere else ""
        )
        return f"{'; '.join(changes)}. --redo-stale would redo {amount}{others}"

    def preview(self) -> Iterator[str]:
        yield "Dry run: nothing was changed." if self.tasks or self.vanished else "Dry run: there is nothing to do."
        for reason, tasks in self.by_reason.items():
            yield from _listed(f"do {count(len(tasks), 'file')} ({REASONS[reason]})", [t.entry.id for t in tasks])
        yield from _listed(f"remove the rows of {count(len(self.vanished), 'file')} (vanished)", list(self.vanished))


def _listed(action: str, ids: list[str]) -> Iterator[str]:
    if ids:
        yield f"Would {action}:"
        yield from (f"  {id_}" for id_ in ids[:_EXAMPLES])
    if len(ids) > _EXAMPLES:
        yield f"  and {len(ids) - _EXAMPLES:,} more"


def make_plan(parts: Parts, found: InputSet, settings: ResolvedSettings, job: JobConfig) -> Plan:
    plan, names, entries = Plan(Staleness(settings)), parts.names(), found.entries
    stored = list(parts.tables(names, [*_STATE, *SOURCE_COLUMNS]))
    masks = newest_masks(stored)
    plan.has_doubles = any(mask.false_count for mask in masks)
    tables = dict(zip(names, map(masked, stored, masks, strict=True), strict=True))
    known = (entries[id_].location for table in tables.values() for id_ in table["id"].to_pylist() if id_ in entries)
    versions = current_versions(location for location in known if location not in found.versions)
    versions |= found.versions
    near_terms = (
        set(ids_near_new_terms(parts, dict(zip(names, masks, strict=True)), entries, settings))
        if job.redo_stale
        else set()
    )
    seen: set[str] = set()
    strays: dict[str, str] = {}
    for name, table in tables.items():
        old_settings = settings_of(table)
        outdated = cache(partial(_outdated, plan, old_settings)) if plan.staleness.changed(old_settings) else None
        for (id_, status, error_kind, version, kind, duration_s, track), source in _rows(table):
            seen.add(id_)
            is_stale, kept_role = False, None
            if outdated and status != "error":
                roles = roles_of(kind, duration_s is not None, track is not None)
                is_stale, kept_role = outdated(roles, filled_columns(source))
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
            if near_terms and id_ in near_terms and now != ABSENT and reason in (None, "stale"):
                keeps_scenes = kind == "video" and (kept_role == "scene" or not is_stale)
                reason, kept_role = reason or "terms", "scene" if keeps_scenes else None
            if reason is None:
                plan.done += 1
                plan.failed_kept += status != "ok"
                if error_kind == "transient":
                    plan.unreachable.add(id_)
                continue
            plan.stale_s += (duration_s or 0) if reason == "stale" else 0
            kept_role = kept_role if reason in ("stale", "terms") and status == "ok" else None
            task = FileTask(entry, StoredRow(name, status, version), kept_role, reason in ("transient", "failed"))
            plan.by_reason[reason].append(task)
    plan.by_reason["new"] = [FileTask(entry) for entry in entries.values() if entry.id not in seen]
    if job.prune:
        plan.vanished = vanished_rows(strays, found, job.max_prune)
    return plan


def _rows(table: pa.Table) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
    state, source = ([_values(table[name]) for name in names] for names in (_STATE, SOURCE_COLUMNS))
    return zip(zip(*state, strict=True), zip(*source, strict=True), strict=True)


def _values(column: pa.ChunkedArray) -> list[Any]:
    return [None] * len(column) if pc.all(column.is_null()).as_py() else list(column.to_pylist())


def _outdated(
    plan: Plan, old: Mapping[str, Any], roles: tuple[Role, ...], filled: tuple[str, ...]
) -> tuple[bool, Role | None]:
    """Whether such a row is stale, and if only in part, the role that is not. Notes the settings at fault."""
    causes = {role: plan.staleness.causes(old, role, filled) for role in roles}
    plan.was |= {name: old.get(name) for names in causes.values() for name in sorted(names)}
    return any(causes.values()), next((role for role in roles if not causes[role]), None)
