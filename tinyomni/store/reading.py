"""Reads each id's newest row, also while a run moves rows between parts."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import tenacity

from tinyomni.errors import UsageError
from tinyomni.storage import locations
from tinyomni.storage.errors import storage_errors
from tinyomni.store.parts import Parts, masked, newest_masks, open_parts, parts_among
from tinyomni.store.schema import SCHEMA

_PAUSES_S = (0, 0.1, 0.5, 2, 5, 15, 30, 60)


class _PartsMoved(UsageError):
    pass


def read(
    uri: str | os.PathLike[str],
    columns: Sequence[str] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> pa.Table:
    """The results in an output: one row for each id, even while a run is replacing rows."""
    wanted = list(columns or SCHEMA.names)
    if unknown := [name for name in wanted if name not in SCHEMA.names]:
        raise UsageError(f"There is no column {unknown[0]}. Choose from {', '.join(SCHEMA.names)}.")
    with locations.storage_options(storage_options):
        parts, needed = open_parts(uri), list(dict.fromkeys(["id", *wanted]))
        tables = read_snapshot(parts, lambda names: list(parts.tables(names, needed)))
    return pa.concat_tables(map(masked, tables, newest_masks(tables), strict=True)).select(wanted)


def scan[T](uri: str, columns: Sequence[str], action: Callable[[Iterator[pa.Table]], T]) -> T:
    """Gives `action` the rows a part at a time. It is called again if a run moves rows meanwhile."""
    parts = open_parts(uri)

    def tables(names: list[str]) -> Iterator[pa.Table]:
        masks = newest_masks(parts.tables(names, ["id"]))
        newest = map(masked, parts.tables(names, columns), masks, strict=True)
        return (table.combine_chunks() for table in newest if len(table))

    return read_snapshot(parts, lambda names: action(tables(names)))


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(_PartsMoved),
    wait=tenacity.wait_chain(*map(tenacity.wait_fixed, _PAUSES_S)),
    stop=tenacity.stop_after_attempt(len(_PAUSES_S) + 1),
    reraise=True,
)
def read_snapshot[T](parts: Parts, action: Callable[[list[str]], T]) -> T:
    """If every part is afterwards as it was before, no row was missed."""
    with storage_errors(f"The output {parts.uri} cannot be read", "Check the path and your access to it"):
        before = parts.sizes()
        if not (names := parts_among(before)):
            raise UsageError(f"There are no results in {parts.uri}. Name the --out of a run.")
        try:
            result = action(names)
        except OSError, pa.ArrowInvalid:
            if parts.sizes() == before:
                raise
        else:
            if {name: before[name] for name in names}.items() <= parts.sizes().items():
                return result
        raise _PartsMoved(f"{parts.uri} is being rewritten by a run. Try again in a moment.")
