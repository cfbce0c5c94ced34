"""The options of `tinyomni run`: the settings, and those that only steer the run."""

import os
from typing import Annotated, Any

from pydantic import BeforeValidator

from tinyomni.options import ErrorLimit, Location, option
from tinyomni.settings import Settings


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) else value


class JobConfig(Settings):
    inputs: Annotated[list[Location], BeforeValidator(_as_list)] = option(
        ..., "Manifests, folders, bucket prefixes, globs or media files.", None, metavar="INPUT", min_length=1
    )
    out: Location = option(..., "The folder or bucket prefix for the results.", "Job", metavar="URI")
    root: Location | None = option(None, "Where a manifest's relative paths start.", "Job", "its folder")
    retry_failed: bool = option(False, "Redo rows with errors.", "Job")
    redo_stale: bool = option(False, "Redo text made with other settings.", "Job")
    prune: bool = option(False, "Remove the rows of files gone from a folder.", "Job")
    max_prune: int | None = option(None, "The most rows that --prune may remove.", "Job", "a small share", ge=0)
    dry_run: bool = option(False, "Only say what would be done, and why.", "Job")
    max_errors: ErrorLimit = option("5%", "Exit with 1 if more files than this fail.", "Job")
    gpus: int | None = option(None, "GPUs to use, or to ask an autoscaler for.", "Job", "all that are up", ge=0)
    gpu_wait_s: float | None = option(None, "How long to wait for a GPU worker.", "Job", "900", ge=0)
    actors_per_gpu: int = option(1, "Model actors that share each GPU.", "Job", ge=1, le=8)
