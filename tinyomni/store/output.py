"""An output during a run: claims it, records the run, and leaves it tidy."""

import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime

from tinyomni.errors import JobError, UsageError
from tinyomni.locations import storage_errors
from tinyomni.store.folder import STAGING
from tinyomni.store.history import PINS, RUNS, Pins, record_run, run_names
from tinyomni.store.journal import UNITS
from tinyomni.store.lock import LEASES, LOCK, exclusive
from tinyomni.store.parts import Parts, parts_among
from tinyomni.store.plan import Plan
from tinyomni.store.tidy import compact, drop_rows
from tinyomni.store.writer import Writer
from tinyomni.summary import Summary

_OURS = (PINS, RUNS, UNITS, LOCK, LEASES, STAGING)


def require_own(parts: Parts) -> None:
    """Before anything is written: the folder is new, empty, or an earlier run's."""
    with storage_errors(f"The output {parts.uri} cannot be written", "Give --out a folder that you can write to"):
        names = parts_among(present := parts.sizes())
        ignored = (".", "_") if names else (".", *_OURS)  # once it is ours, others may add their markers
        if foreign := [name for name in present.keys() - names if not name.startswith(ignored)]:
            raise UsageError(
                f"{parts.uri} holds other files, such as {min(foreign)}. Give --out a new or empty folder."
            )
        for name in names[:1]:
            with suppress(FileNotFoundError):  # a live run has just joined it to others
                parts.table(name, ["status"])


@contextmanager
def claim(parts: Parts) -> Iterator[None]:
    with ExitStack() as stack:
        with storage_errors(f"The output {parts.uri} cannot be written", "Give --out a folder that you can write to"):
            stack.enter_context(exclusive(parts))
            for name in parts.sizes():
                if name.startswith(STAGING):
                    parts.remove(name)
        yield


@contextmanager
def writing(parts: Parts, plan: Plan, pins: Pins, summary: Summary) -> Iterator[Writer]:
    started, run_id = time.monotonic(), f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"
    facts = {"run_id": run_id, "started_at": datetime.now(UTC).isoformat(timespec="seconds"), "model": summary.model}
    trouble = (f"{parts.uri} cannot be written", "Make room or restore access, and run the same command", JobError)

    def record(outcome: str) -> None:
        counts = {name: getattr(summary, name) for name in ("planned", "ok", "partial", "failed", "deferred", "pruned")}
        times = {"media_s": round(summary.media_s, 1), "elapsed_s": round(time.monotonic() - started, 1)}
        record_run(parts, name, facts | {"outcome": outcome} | counts | times)

    with storage_errors(*trouble):
        earlier = [*run_names(parts), *(name.removeprefix("part-") for name in parts.names())]
        name = f"{max((int(each[:6]) for each in earlier), default=0) + 1:06}-{run_id}"
        record("unfinished")
        if summary.planned:
            pins.save(parts)
        writer = Writer(parts, plan, name, run_id)
        writer.journal.restore(plan.work)
    try:
        yield writer
    except BaseException as error:
        writer.flush()
        with suppress(Exception):
            record("failed" if isinstance(error, Exception) else "stopped")
            if writer.replaced_any:
                drop_rows(parts)
        raise
    writer.flush()
    with storage_errors(*trouble):
        if writer.replaced_any or plan.has_doubles or plan.vanished:
            drop_rows(parts, list(plan.vanished))
        summary.pruned = len(plan.vanished)
        compact(parts, writer.names)
        record("done")
