"""`tinyomni export`, from its options to a finished folder."""

from typing import Any

from tinyomni.config import parse_options, read_storage_options
from tinyomni.errors import UsageError
from tinyomni.locations import resolve, storable, storage_options
from tinyomni.pipeline.session import check_output_survives
from tinyomni.publish.config import SUBTITLE_FORMATS, ExportConfig
from tinyomni.publish.destination import require_outside


def export(uri: Any, to: Any = None, *, config: Any = None, **options: Any) -> dict[str, Any]:
    """The options are those of `tinyomni export`, with underscores. Gives the facts that export.json holds.

    `config` is the job's YAML file, of which only the storage options are used.
    """
    options["storage_options"] = options.get("storage_options") or read_storage_options(config)
    given: ExportConfig = parse_options(ExportConfig, options | {"uri": uri, "to": to})
    check_output_survives(given.to, "--to")
    require_outside(given.to, given.uri)
    place = {"to": storable(resolve(given.to))}
    with storage_options(given.storage_options):
        if given.format in SUBTITLE_FORMATS:
            from tinyomni.publish.subtitles.files import write_subtitles

            if unused := given.model_fields_set & {*given.choices(), "dry_run"}:
                raise UsageError(f"--{min(unused).replace('_', '-')} is for datasets. Subtitles hold all the text.")
            return write_subtitles(given) | place
        from tinyomni.publish.datasets.build import build_dataset

        return build_dataset(given) | place
