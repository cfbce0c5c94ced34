"""The job, from options to summary. The command line, Python and `ray job submit` all come through here."""

import os
import time
from collections.abc import Sequence
from typing import Any

from tinyomni.catalog.inputs import find_entries
from tinyomni.config import JobConfig, parse_options
from tinyomni.display import count, say
from tinyomni.pipeline.session import check_output_survives
from tinyomni.recipe import Recipe
from tinyomni.store.output import Output
from tinyomni.summary import Summary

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
    job: JobConfig = parse_options(JobConfig, options | {"inputs": inputs or None, "out": out}, config)
    check_output_survives(job.out)
    output = Output(job.out)
    found = find_entries(job.inputs, output.location, job.root)
    with output:
        recipe = Recipe.of(job)
        recipe.require_languages({entry.language for entry in found.entries})
        plan = output.plan(found.entries, recipe.settings(), job.retry_failed)
        summary = Summary(output.uri, str(recipe.choice))
        summary.already_done, summary.failed_before = len(found.entries) - len(plan.entries), plan.failed_kept
        if found.skipped:
            say(f"Skipping {count(found.skipped, 'hidden or sidecar file')}.")
        if plan.replaced:
            say(f"Redoing {count(plan.replaced, 'changed file')}.")
        if plan.entries:
            from tinyomni.pipeline.flow import process  # Ray is slow to import, and mistakes should fail at once

            recipe.choice.download()
            with output.writer(plan) as writer:
                process(plan.entries, recipe, job, writer, summary)
    summary.elapsed_s = time.monotonic() - started
    summary.too_many_errors = summary.failed > job.errors_allowed(summary.files)
    return summary
