"""Finds the rows whose files have gone from a listed folder."""

from collections.abc import Mapping

from tinyomni.catalog.inputs import InputSet
from tinyomni.catalog.versions import ABSENT, current_versions
from tinyomni.display import count
from tinyomni.errors import UsageError
from tinyomni.storage.redaction import storable

_FEW_ROWS, _PRUNABLE_SHARE = 100, 0.1


def vanished_rows(strays: Mapping[str, str], found: InputSet, limit: int | None) -> dict[str, str]:
    """`strays` are the URIs, by id, of the rows that no input names. So is the result."""
    if not found.folders:
        raise UsageError(
            "--prune acts only under an INPUT that is a folder or a bucket prefix. Give one, or leave it out."
        )
    vanished: dict[str, str] = {}
    for folder in (storable(folder).rstrip("/") + "/" for folder in found.folders):
        inside = {id_: uri for id_, uri in strays.items() if uri.startswith(folder) and "\\x" not in uri}
        # A listing leaves out hidden files and sidecars, which may still have been named in an earlier run.
        versions = current_versions(inside.values())
        gone = {id_: uri for id_, uri in inside.items() if versions.get(uri) == ABSENT}
        rows = len(inside) + sum(entry.uri.startswith(folder) for entry in found.entries.values())
        if limit is None and len(gone) > max(min(_FEW_ROWS, rows / 2), _PRUNABLE_SHARE * rows):
            limit = 0
        vanished |= gone
    if limit is not None and len(vanished) > limit:
        raise UsageError(
            f"--prune would remove {count(len(vanished), 'row')}, such as that of {next(iter(vanished.values()))}. "
            f"Check that the storage is whole; if the files are really gone, add --max-prune {len(vanished)}."
        )
    return vanished
