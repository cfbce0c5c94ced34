"""An output during a run: records the run, takes its rows, and is compacted at the end."""

import secrets
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime

from tinyomni.errors import JobError
from tinyomni.pipeline.summary import Summary
from tinyomni.plan.plan import Plan
from tinyomni.storage.errors import storage_errors
from tinyomni.store.compaction import compact, drop_rows
from tinyomni.store.journal import Journal
from tinyomni.store.parts import Parts
from tinyomni.store.pins import Pins
from tinyomni.store.runs import record_run, run_names
from tinyomni.store.writer import Writer


def write_errors(parts: Parts) -> AbstractContextManager[None]:
    advice = "Make room or restore access, and run the same command"
    return storage_errors(f"{parts.uri} cannot be written", advice, JobError)


@contextmanager
def writing(parts: Parts, plan: Plan, journal: Journal, pins: Pins, summary: Summary) -> Iterator[Writer]:
    started, run_id = time.monotonic(), f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"
    facts = {"run_id": run_id, "started_at": datetime.now(UTC).isoformat(timespec="seconds"), "model": summary.model}

    def record(outcome: str) -> None:
        counts = {name: getattr(summary, name) for name in ("planned", "ok", "partial", "failed", "deferred", "pruned")}
        times = {"media_s": round(summary.media_s, 1), "elapsed_s": round(time.monotonic() - started, 1)}
        record_run(parts, name, facts | {"outcome": outcome} | counts | times)

    with write_errors(parts):
        earlier = [*run_names(parts), *(name.removeprefix("part-") for name in parts.names())]
        name = f"{max((int(each[:6]) for each in earlier), default=0) + 1:06}-{run_id}"
        record("unfinished")
        if summary.planned:
            pins.save(parts)
    writer = Writer(parts, journal, name, run_id)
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
    with write_errors(parts):
        if writer.replaced_any or plan.has_doubles or plan.vanished:
            drop_rows(parts, list(plan.vanished))
        summary.pruned = len(plan.vanished)
        compact(parts, writer.names)
        record("done")
