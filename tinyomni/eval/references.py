"""Reads references, and finds each one's row in an output."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched

import pyarrow as pa
import pyarrow.compute as pc

from tinyomni.catalog.labels import CAPTION_COLUMNS, TEXT_COLUMNS, cell, labels_of
from tinyomni.catalog.manifest import entry_of, read_as
from tinyomni.catalog.tables import LOCATION_COLUMNS, TableError
from tinyomni.errors import UsageError
from tinyomni.records.entry import MEDIA_COLUMNS
from tinyomni.storage.errors import storage_errors
from tinyomni.storage.locations import resolve
from tinyomni.storage.redaction import redact
from tinyomni.store.columns import metadata_column
from tinyomni.store.reading import read
from tinyomni.store.schema import SCHEMA

_SCHEMA = pa.schema(
    [SCHEMA.field(name) for name in ("id", *MEDIA_COLUMNS)]
    + [("text", pa.string()), ("group", pa.string()), ("captions", pa.list_(pa.string()))]
)
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class References:
    table: pa.Table  # one row for each id
    unlabelled: int

    @classmethod
    def read(cls, file: str, root: str | None, by: str | None) -> References:
        def make(row: dict[str, str], number: int, folder: str) -> dict[str, object]:
            text, captions = labels_of(row)
            own: dict[str, object] = {
                "text": text or None,
                "captions": captions,
                "group": (by and cell(row, by)) or None,
            }
            if cell(row, *LOCATION_COLUMNS):
                entry = entry_of(row, number, folder)
                return own | {"id": entry.id} | entry.source_columns()
            if not (id_ := cell(row, "id")):
                raise TableError(f"row {number} has neither a path nor an id. Give it one, or remove the row")
            return own | {"id": redact(id_)}

        with storage_errors(f"The references {file} cannot be read", "Check the path and your access to it"):
            rows = (row for row, _ in read_as(make, resolve(file), root, also=("id",)))
            table = pa.Table.from_batches(_in_batches(rows), _SCHEMA)
        labelled = table.filter(pc.field("text").is_valid() | (pc.list_value_length(pc.field("captions")) > 0))
        if not len(labelled):
            raise UsageError(
                f"{redact(file)} has no references. Name a column {TEXT_COLUMNS[0]} or {CAPTION_COLUMNS[0]}."
            )
        return cls(_merged(labelled), len(table) - len(labelled))

    def rows_in(self, uri: str, by: str | None) -> tuple[pa.Table, int]:
        """The output's row for each reference, all null where it has none; and how many rows it has besides."""
        output = read(uri, ["id", *MEDIA_COLUMNS, "kind", "status", "transcript", "caption", *["metadata"] * bool(by)])
        places = pc.index_in(self.table["id"], output["id"].combine_chunks())
        if places.null_count:
            places = pc.coalesce(places, pc.index_in(_place_keys(self.table), _place_keys(output).combine_chunks()))
        if places.null_count == len(places):
            raise UsageError(
                f"No reference has a row in {redact(uri)}: the first is for {self.table['id'][0]}, and the first row "
                f"is {output['id'][0]}. Give the references the same ids or paths, or use --root."
            )
        groups = metadata_column(output["metadata"], by) if by else None
        rows = output.select(["kind", "status", "transcript", "caption"])
        rows = rows.append_column("group", pa.nulls(len(rows), pa.string()) if groups is None else groups)
        return rows.take(places), len(output) - pc.count_distinct(places).as_py()


def _in_batches(rows: Iterator[dict[str, object]]) -> Iterator[pa.RecordBatch]:
    return (pa.RecordBatch.from_pylist(some, _SCHEMA) for some in batched(rows, _ROWS_AT_ONCE, strict=False))


def _place_keys(table: pa.Table) -> pa.ChunkedArray:
    parts = (table[name].cast(pa.string()).fill_null("") for name in MEDIA_COLUMNS[1:])
    return pc.binary_join_element_wise(table["uri"], *parts, "\n")


def _merged(table: pa.Table) -> pa.Table:
    """A picture's captions may each have a row."""
    if pc.count_distinct(table["id"]).as_py() == len(table):
        return table
    merged: dict[str, dict[str, object]] = {}
    for row in table.to_pylist():
        first = merged.setdefault(row["id"], row | {"captions": []})
        if len({first["text"], row["text"]} - {None}) > 1:
            raise UsageError(f"The references give {row['id']} two different texts. Keep one.")
        first |= {"text": first["text"] or row["text"], "captions": [*first["captions"], *row["captions"]]}  # type: ignore[misc]
    return pa.Table.from_pylist(list(merged.values()), _SCHEMA)
