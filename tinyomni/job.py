"""The job, from options to summary. The command line, Python and `ray job submit` all come through here."""

import gc
import os
import time
from collections.abc import Container, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from tinyomni.catalog.inputs import find_entries
from tinyomni.config import JobConfig
from tinyomni.display import count, say
from tinyomni.errors import UsageError
from tinyomni.options import errors_allowed
from tinyomni.pipeline.session import check_output_survives, joins_cluster
from tinyomni.pipeline.summary import Summary
from tinyomni.pipeline.writing import write_errors, writing
from tinyomni.plan.plan import REASONS, Plan, make_plan
from tinyomni.plan.terms import drop_units_near_terms
from tinyomni.settings import ResolvedSettings
from tinyomni.storage.errors import storage_errors
from tinyomni.storage.locations import storage_options
from tinyomni.store.glossaries import save_glossary
from tinyomni.store.journal import Journal
from tinyomni.store.migration import migrate
from tinyomni.store.output import claim, require_own
from tinyomni.store.parts import Parts, open_parts
from tinyomni.store.pins import Pins

Location = str | os.PathLike[str]


def run(
    inputs: Location | Sequence[Location] | None = None,
    out: Location | None = None,
    *,
    config: Location | None = None,
    **options: Any,
) -> Summary:
    """Gives each new or changed input a row in `out`. The options are those of `tinyomni run`, with underscores.

    Raises UsageError if the job cannot start and JobError if it cannot finish. A file that fails does neither:
    it gets an error row, and is counted in the summary.
    """
    started = time.monotonic()
    job = JobConfig.parse(options | {"inputs": inputs or None, "out": out}, config)
    check_output_survives(job.out)
    with storage_options(job.storage_options):
        summary = _run(job)
    summary.elapsed_s = time.monotonic() - started
    summary.too_many_errors = summary.failed > errors_allowed(job.max_errors, summary.files)
    return summary


def _run(job: JobConfig) -> Summary:
    parts = open_parts(job.out)
    require_own(parts)
    with _no_garbage_collection():
        found = find_entries(job.inputs, parts.location, job.root)
    with nullcontext() if job.dry_run else claim(parts):
        with _reading(parts):
            pins = Pins.load(parts)
        settings = job.resolve(pins.pinned(), pins.defaults)
        settings.require_languages(entry.language for entry in found.entries.values())
        with _reading(parts), _no_garbage_collection():
            plan = make_plan(parts, found, settings, job)
        if found.skipped:
            say(f"Skipping {count(found.skipped, 'hidden or sidecar file')}.")
        _refuse_other_settings(plan, pins, job, parts.uri)
        summary = Summary(parts.uri, str(settings.choice), already_done=plan.done, failed_before=plan.failed_kept)
        summary.planned = {reason: len(tasks) for reason, tasks in plan.by_reason.items() if tasks}
        summary.is_cascade = settings.asr == "cascade"
        if job.dry_run:
            summary.preview = list(plan.preview())
            return summary
        with write_errors(parts):
            migrate(parts, pins)
            journal = _restore_units(parts, plan, found.entries)
            drop_units_near_terms(plan.tasks, settings)
            if summary.planned:
                save_glossary(parts, settings.terms)
        del found  # a run holds only what it has to do
        pins = pins.updated(settings.choice.checkpoints, settings.stored(), settings.defaults)
        _announce_and_download(summary, settings)
        with writing(parts, plan, journal, pins, summary) as writer:
            if tasks := plan.tasks:
                from tinyomni.pipeline.flow import Flow  # Ray is slow to import, and mistakes should fail at once

                Flow(tasks, settings, job, writer, summary).run()
    return summary


def _refuse_other_settings(plan: Plan, pins: Pins, job: JobConfig, uri: str) -> None:
    is_new_mix = plan.stale_elsewhere and plan.staleness.changed(pins.settings)
    if job.redo_stale or not (plan.by_reason["stale"] or is_new_mix):
        return
    refusal = f"{uri} was made with other settings: {plan.describe_staleness()}."
    if not job.dry_run:
        raise UsageError(f"{refusal} Add that option, or use the old settings, or give another --out.")
    say(f"{refusal} Without it, a run would stop.")


def _restore_units(parts: Parts, plan: Plan, input_ids: Container[str]) -> Journal:
    journal, tasks = Journal(parts, plan.staleness.current), plan.tasks
    unfinished = {task.entry.id for task in tasks} | plan.unreachable

    def is_done(id_: str) -> bool:
        return id_ in plan.vanished or (id_ in input_ids and id_ not in unfinished)

    journal.restore(tasks, is_done, plan.staleness.is_stale)
    return journal


def _announce_and_download(summary: Summary, settings: ResolvedSettings) -> None:
    for reason, files in summary.planned.items():
        if reason != "new":
            say(f"Redoing {count(files, 'file')} ({REASONS[reason]}).")
    if summary.planned and not joins_cluster():  # a cluster's head needs no weights
        for checkpoint in settings.choice.checkpoints:
            checkpoint.folder()


def _reading(parts: Parts) -> AbstractContextManager[None]:
    return storage_errors(f"The output {parts.uri} cannot be read", "Check your access to it")


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Planning makes millions of objects and no cycles. Looking for some would only cost time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
