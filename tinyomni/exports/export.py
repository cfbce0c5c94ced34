"""`tinyomni export`, from its options to a finished folder."""

from typing import Any

from tinyomni.errors import UsageError
from tinyomni.exports.config import SUBTITLE_FORMATS, ExportConfig
from tinyomni.options import flag, read_storage_options
from tinyomni.pipeline.session import check_output_survives
from tinyomni.storage.locations import resolve, storage_options
from tinyomni.storage.redaction import storable
from tinyomni.storage.unfinished import require_outside


def export(uri: Any, to: Any = None, *, config: Any = None, **options: Any) -> dict[str, Any]:
    """The options are those of `tinyomni export`, with underscores. Gives the facts that export.json holds.

    `config` is the job's YAML file, of which only the storage options are used.
    """
    options["storage_options"] = options.get("storage_options") or read_storage_options(config)
    given = ExportConfig.parse(options | {"uri": uri, "to": to})
    check_output_survives(given.to, "--to")
    require_outside(given.to, given.uri)
    place = {"to": storable(resolve(given.to))}
    with storage_options(given.storage_options):
        if given.format in SUBTITLE_FORMATS:
            from tinyomni.exports.subtitles.files import write_subtitles

            if unused := given.model_fields_set & {*given.choices(), "dry_run"}:
                raise UsageError(f"{flag(min(unused))} is for datasets. Subtitles hold all the text.")
            return write_subtitles(given) | place
        from tinyomni.exports.datasets.build import build_dataset

        return build_dataset(given) | place
