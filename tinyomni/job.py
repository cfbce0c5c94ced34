"""The job, from options to summary. The command line, Python and `ray job submit` all come through here."""

import gc
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from tinyomni.catalog.inputs import find_entries
from tinyomni.config import JobConfig, parse_options
from tinyomni.display import count, say
from tinyomni.errors import UsageError
from tinyomni.locations import storage_errors, storage_options
from tinyomni.pipeline.session import check_output_survives, joins_cluster
from tinyomni.recipe import Recipe
from tinyomni.store.history import Pins
from tinyomni.store.output import claim, require_own, writing
from tinyomni.store.parts import Parts, open_parts
from tinyomni.store.plan import REASONS, Plan, make_plan
from tinyomni.store.staleness import differences
from tinyomni.summary import Summary

Location = str | os.PathLike[str]

_EXAMPLES = 10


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
    job: JobConfig = parse_options(JobConfig, options | {"inputs": inputs or None, "out": out}, config)
    check_output_survives(job.out)
    with storage_options(job.storage_options):
        summary = _run(job)
    summary.elapsed_s = time.monotonic() - started
    summary.too_many_errors = summary.failed > job.errors_allowed(summary.files)
    return summary


def _run(job: JobConfig) -> Summary:
    require_own(parts := open_parts(job.out))
    with _no_garbage_collection():
        found = find_entries(job.inputs, parts.location, job.root)
    with nullcontext() if job.dry_run else claim(parts):
        with _reading(parts):
            pins = Pins.load(parts)
        recipe = Recipe.of(job, pins.checkpoints)
        recipe.require_languages({entry.language for entry in found.entries.values()})
        with _reading(parts), _no_garbage_collection():
            plan = make_plan(parts, found, recipe.settings(), job)
        if found.skipped:
            say(f"Skipping {count(found.skipped, 'hidden or sidecar file')}.")
        del found  # a run holds only what it has to do
        summary = Summary(parts.uri, str(recipe.choice), already_done=plan.done, failed_before=plan.failed_kept)
        summary.planned = {reason: len(work) for reason, work in plan.by_reason.items() if work}
        is_new_mix = plan.stale_elsewhere and differences(pins.settings, plan.settings)
        if (plan.by_reason["stale"] or is_new_mix) and not job.redo_stale:
            refusal = f"{parts.uri} was made with other settings: {plan.staleness()}."
            if not job.dry_run:
                raise UsageError(f"{refusal} Add that option, or use the old settings, or give another --out.")
            say(f"{refusal} Without it, a run would stop.")
        if job.dry_run:
            summary.preview = list(_preview(plan))
        else:
            _carry_out(plan, recipe, job, parts, pins, summary)
    return summary


def _carry_out(plan: Plan, recipe: Recipe, job: JobConfig, parts: Parts, pins: Pins, summary: Summary) -> None:
    for reason, files in summary.planned.items():
        if reason != "new":
            say(f"Redoing {count(files, 'file')} ({REASONS[reason]}).")
    if (work := plan.work) and not joins_cluster():  # a cluster's head needs no weights
        recipe.choice.download()
    pins = pins.updated([recipe.choice.backbone, recipe.choice.whisper], plan.settings)
    with writing(parts, plan, pins, summary) as writer:
        if work:
            from tinyomni.pipeline.flow import Flow  # Ray is slow to import, and mistakes should fail at once

            Flow(work, recipe, job, writer, summary).run()


def _preview(plan: Plan) -> Iterator[str]:
    yield "Dry run: nothing was changed." if plan.work or plan.vanished else "Dry run: there is nothing to do."
    lists = {f"do {{}} ({REASONS[reason]})": [w.entry.id for w in work] for reason, work in plan.by_reason.items()}
    for action, ids in (lists | {"remove the rows of {} (vanished)": list(plan.vanished)}).items():
        if ids:
            yield f"Would {action.format(count(len(ids), 'file'))}:"
            yield from (f"  {id_}" for id_ in ids[:_EXAMPLES])
            yield from [f"  and {len(ids) - _EXAMPLES:,} more"] if len(ids) > _EXAMPLES else []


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
