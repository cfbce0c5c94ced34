"""The Parquet files of an output."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tinyomni.errors import UsageError
from tinyomni.storage.errors import storage_errors
from tinyomni.storage.folder import Folder
from tinyomni.storage.locations import resolve
from tinyomni.storage.parquet import ParquetReader
from tinyomni.store.schema import FORMAT_KEY, FORMAT_VERSION, SCHEMA, SETTINGS_KEY

_PART_NAME = re.compile(r"part-(\d{6})-.+-(\d{6})\.parquet")
_GROUP_ROWS = 20_000
_PARTS_AT_ONCE = 8
_READ_AHEAD_BYTES = 2**19  # in a bucket, neighbouring small columns then share a request


class Parts(Folder):
    """Names are part-RUN NUMBER-RUN ID-PART NUMBER.parquet, so that newer rows sort later whatever the clocks say."""

    def names(self) -> list[str]:
        return parts_among(self.sizes())

    def table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        """In today's schema. A column or a nested field that is newer than the part is null."""
        fields = [SCHEMA.field(column) for column in columns or SCHEMA.names]
        table = self._read(name, lambda part: part.table([f.name for f in fields if f.name in part.schema.names]))
        arrays = [
            table[field.name].cast(field.type) if field.name in table.schema.names else pa.nulls(len(table), field.type)
            for field in fields
        ]
        return pa.table(arrays, pa.schema(fields, table.schema.metadata))

    def tables(self, names: Sequence[str], columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        return _in_parallel(lambda name: self.table(name, columns), names)

    def schemas(self, names: Sequence[str]) -> Iterator[pa.Schema]:
        """As the parts were written."""
        return _in_parallel(lambda name: self._read(name, lambda part: part.schema), names)

    def write(self, name: str, table: pa.Table, settings: Mapping[str, Any]) -> None:
        buffer, facts = pa.BufferOutputStream(), {FORMAT_KEY: str(FORMAT_VERSION), SETTINGS_KEY: json.dumps(settings)}
        pq.write_table(table.replace_schema_metadata(facts), buffer, _GROUP_ROWS, compression="zstd")
        self.publish(name, buffer.getvalue().to_pybytes())

    def _read[T](self, name: str, action: Callable[[ParquetReader], T]) -> T:
        def attempt() -> tuple[pa.Schema, T]:
            with self.storage.open(f"{self.root}/{name}", "rb", block_size=_READ_AHEAD_BYTES) as file:
                part = ParquetReader(file)
                return part.schema, action(part)

        schema, result = self.call(attempt)
        if FORMAT_KEY not in (schema.metadata or {}):
            raise UsageError(f"{name} in {self.uri} is not tinyomni's. Move it away.")
        if format_of(schema) > FORMAT_VERSION:
            raise newer_release(self)
        return result


def open_parts(uri: str | os.PathLike[str]) -> Parts:
    location = resolve(os.fspath(uri))
    with storage_errors(f"The output {location} cannot be opened", "Check the path and your access to it"):
        return Parts(location)


def parts_among(names: Iterable[str]) -> list[str]:
    return list(filter(_PART_NAME.fullmatch, names))


def format_of(schema: pa.Schema) -> int:
    return int(schema.metadata[FORMAT_KEY])


def settings_of(table: pa.Table) -> dict[str, Any]:
    return dict(json.loads(table.schema.metadata[SETTINGS_KEY]))


def newer_release(folder: Folder) -> UsageError:
    return UsageError(f"{folder.uri} was written by a newer release. Upgrade tinyomni.")


def newest_masks(tables: Iterable[pa.Table]) -> list[pa.Array]:
    """For each part, oldest first, which of its rows are the last with their id."""
    ids = [table["id"] for table in tables]
    column = pa.chunked_array([chunk for own in ids for chunk in own.chunks], pa.string())
    numbers = pa.arange(0, len(column))
    last = pa.table({"id": column, "row": numbers}).group_by("id").aggregate([("row", "max")])["row_max"]
    is_newest = pc.is_in(numbers, last.combine_chunks())
    return [is_newest[start:end] for start, end in pairwise(accumulate(map(len, ids), initial=0))]


def masked(table: pa.Table, mask: pa.Array) -> pa.Table:
    """`filter` would copy the table even where it keeps every row."""
    return table.filter(mask) if mask.false_count else table


def _in_parallel[T](action: Callable[[str], T], names: Sequence[str]) -> Iterator[T]:
    with ThreadPoolExecutor(_PARTS_AT_ONCE) as threads:
        yield from threads.map(action, names, buffersize=_PARTS_AT_ONCE)
