"""What an output holds, and what its runs did."""

import os
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tinyomni.display import clock, count, printable
from tinyomni.storage.errors import storage_errors
from tinyomni.store.columns import tally
from tinyomni.store.parts import open_parts
from tinyomni.store.reading import read
from tinyomni.store.runs import past_runs
from tinyomni.store.schema import SCHEMA

COLUMNS = ["uri", "kind", "status", "error", "error_kind", "duration_s", "flags", "model"]
_SHOWN = 10


def status_of(uri: str | os.PathLike[str]) -> dict[str, Any]:
    parts = open_parts(uri)
    with storage_errors(f"The output {parts.uri} cannot be read", "Check the path and your access to it"):
        runs = past_runs(parts)
        table = SCHEMA.empty_table() if runs and not parts.names() else read(uri, COLUMNS)
    return summarize(parts.uri, table, runs)


def summarize(uri: str, table: pa.Table, runs: list[dict[str, Any]]) -> dict[str, Any]:
    failures = table.select(["uri", "error", "error_kind"]).filter(pc.field("error").is_valid())
    causes = failures.append_column("cause", pc.replace_substring_regex(failures["error"], r"\d+([.,]\d+)*", "N"))
    grouped = causes.group_by(["cause", "error_kind"], use_threads=False).aggregate(
        [([], "count_all"), ("uri", "first")]
    )
    names = {"error_kind": "kind", "count_all": "files", "uri_first": "example"}
    return {
        "uri": uri,
        "files": len(table),
        "statuses": dict.fromkeys(["ok", "partial", "error"], 0) | tally(table["status"]),
        "kinds": tally(table["kind"]),
        "media_hours": (pc.sum(table["duration_s"]).as_py() or 0) / 3600,
        "flags": tally(pc.list_flatten(table["flags"])),
        "models": tally(table["model"]),
        "errors": grouped.rename_columns(names).sort_by([("files", "descending")]).to_pylist(),
        "runs": runs,
    }


def describe(status: dict[str, Any]) -> str:
    return "\n".join(map(printable, _lines(status)))


def _lines(status: dict[str, Any]) -> Iterator[str]:
    def listed(counts: dict[str, int]) -> str:
        return ", ".join(f"{files:,} {name}" for name, files in counts.items())

    yield f"{status['uri']}: {count(status['files'], 'file')}, {status['media_hours']:,.2f} hours of media"
    for label, key in (("Status", "statuses"), ("Kinds", "kinds"), ("Flagged", "flags"), ("Models", "models")):
        if status[key]:
            yield f"{label}: {listed(status[key])}"
    if errors := status["errors"]:
        yield "Errors:" if len(errors) <= _SHOWN else f"Errors, the commonest {_SHOWN} of {len(errors):,} causes:"
        yield from (f"{e['files']:9,}  {e['cause']} ({e['kind']}), such as {e['example']}" for e in errors[:_SHOWN])
    if runs := status["runs"]:
        yield "Runs:" if len(runs) <= _SHOWN else f"Runs, the last {_SHOWN} of {len(runs):,}:"
        for run in runs[-_SHOWN:]:
            done = listed({name: run[name] for name in ("ok", "partial", "failed", "deferred", "pruned") if run[name]})
            outcome = "running, or killed" if run["outcome"] == "unfinished" else run["outcome"]
            detail = "" if run["outcome"] == "unfinished" else f" after {clock(run['elapsed_s'])}: {done or 'no files'}"
            yield f"  {run['started_at']}  {outcome}{detail}"
