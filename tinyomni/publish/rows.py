"""An output's rows, a part at a time, and the sentences, scenes and pages in them."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tinyomni.store.parts import open_parts


def fold[T](uri: str, columns: Sequence[str], action: Callable[[Iterator[pa.Table]], T]) -> T:
    """Gives `action` each id's newest row. It is called again if a run moves rows meanwhile."""
    parts = open_parts(uri)

    def tables(names: list[str]) -> Iterator[pa.Table]:
        for table, is_newest in zip(parts.tables(names, columns), parts.newest(names), strict=True):
            if len(rows := table if pc.all(is_newest).as_py() else table.filter(is_newest)):
                yield rows.combine_chunks()

    return parts.at_one_moment(lambda names: action(tables(names)))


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
