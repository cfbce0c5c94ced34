"""Arrow operations on an output's columns."""

import pyarrow as pa
import pyarrow.compute as pc

from tinyomni.catalog.tables import column_key


def unnest(table: pa.Table, column: str) -> pa.Table:
    """One row for each item of a list column: its fields, the `row` that it is from, and its `index` there."""
    lists = table[column].combine_chunks()
    items, rows = pc.list_flatten(lists), pc.list_parent_indices(lists)
    lengths = pc.list_value_length(lists).fill_null(0).cast(pa.int64())
    firsts = pc.subtract(pc.cumulative_sum(lengths), lengths)
    indices = pc.subtract(pa.arange(0, len(items)), firsts.take(rows))
    return pa.Table.from_struct_array(items).append_column("row", rows).append_column("index", indices)


def with_columns(table: pa.Table, **columns: pa.Array | pa.ChunkedArray) -> pa.Table:
    """In place of its own of those names."""
    return pa.table({name: columns.get(name, table[name]) for name in table.column_names})


def metadata_column(metadata: pa.ChunkedArray, column: str) -> pa.ChunkedArray | None:
    """A manifest's column, however its name is capitalized. Blank cells are null; None if all are."""
    names = {name for chunk in metadata.chunks for name in chunk.keys.unique().to_pylist()}
    found = [pc.map_lookup(metadata, name, "first") for name in sorted(names) if column_key(name) == column_key(column)]
    if not found:
        return None
    values = pc.utf8_trim_whitespace(pc.coalesce(*found))
    values = pc.if_else(pc.equal(values, ""), None, values)
    return values if values.null_count < len(values) else None


def tally(values: pa.ChunkedArray) -> dict[str, int]:
    counts = sorted(pc.value_counts(values.drop_null()).to_pylist(), key=lambda each: -each["counts"])
    return {each["values"]: each["counts"] for each in counts}
