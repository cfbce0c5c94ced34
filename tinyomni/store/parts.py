"""Reads and publishes the Parquet files of an output."""

import json
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tinyomni import locations
from tinyomni.errors import UsageError
from tinyomni.parquet import ParquetReader
from tinyomni.store.folder import Folder
from tinyomni.store.schema import FORMAT_KEY, FORMAT_VERSION, SCHEMA, SETTINGS_KEY

_PART_NAME = re.compile(r"part-(\d{6})-.+-(\d{6})\.parquet")
_GROUP_ROWS = 20_000
_PARTS_AT_ONCE = 8
_READ_AHEAD_BYTES = 2**19  # in a bucket, neighbouring small columns then share a request
_READING_PAUSES_S = (0, 0, 0.1, 0.5, 2, 5, 15, 30, 60)


class Parts(Folder):
    """Names are part-RUN NUMBER-RUN ID-PART NUMBER.parquet, so that newer rows sort later whatever the clocks say."""

    def names(self) -> list[str]:
        return parts_among(self.sizes())

    def table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        """A column that the part lacks, as it is from before the column was added, is null."""

        def read() -> pa.Table:
            with self.storage.open(f"{self.root}/{name}", "rb", block_size=_READ_AHEAD_BYTES) as file:
                part = ParquetReader(file)
                return part.table([column for column in columns or SCHEMA.names if column in part.schema.names])

        table = self.call(read)
        version = (table.schema.metadata or {}).get(FORMAT_KEY)
        if version is None:
            raise UsageError(f"{name} in {self.uri} is not tinyomni's. Move it away.")
        if int(version) > FORMAT_VERSION:
            raise UsageError(f"{self.uri} was written by a newer release. Upgrade tinyomni.")
        for column in set(columns or SCHEMA.names) - set(table.column_names):
            table = table.append_column(column, pa.nulls(len(table), SCHEMA.field(column).type))
        return table.select(columns or SCHEMA.names)

    def tables(self, names: Sequence[str], columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        with ThreadPoolExecutor(_PARTS_AT_ONCE) as threads:
            yield from threads.map(lambda name: self.table(name, columns), names, buffersize=_PARTS_AT_ONCE)

    def newest(self, names: Sequence[str]) -> list[pa.Array]:
        """For each part, which of its rows no later one has replaced."""
        ids = [table.replace_schema_metadata() for table in self.tables(names, ["id"])]
        table = pa.concat_tables(ids) if ids else SCHEMA.empty_table()
        is_newest = pc.is_in(pa.arange(0, len(table)), newest_rows(table))
        return [is_newest[start:end] for start, end in pairwise(accumulate(map(len, ids), initial=0))]

    def write(self, name: str, table: pa.Table, settings: Mapping[str, Any]) -> None:
        buffer, facts = pa.BufferOutputStream(), {FORMAT_KEY: str(FORMAT_VERSION), SETTINGS_KEY: json.dumps(settings)}
        pq.write_table(table.replace_schema_metadata(facts), buffer, _GROUP_ROWS, compression="zstd")
        self.publish(name, buffer.getvalue().to_pybytes())

    def at_one_moment[T](self, action: Callable[[list[str]], T]) -> T:
        """A run may be moving rows between parts. If every part is as it was, no row was missed."""
        with locations.storage_errors(f"The output {self.uri} cannot be read", "Check the path and your access to it"):
            for pause_s in _READING_PAUSES_S:
                time.sleep(pause_s)
                before = self.sizes()
                if not (names := parts_among(before)):
                    raise UsageError(f"There are no results in {self.uri}. Name the --out of a run.")
                try:
                    result = action(names)
                except OSError, pa.ArrowInvalid:
                    if self.sizes() == before:
                        raise
                else:
                    if {name: before[name] for name in names}.items() <= self.sizes().items():
                        return result
            raise UsageError(f"{self.uri} is being rewritten by a run. Try again in a moment.")


def parts_among(names: Iterable[str]) -> list[str]:
    return list(filter(_PART_NAME.fullmatch, names))


def settings_of(table: pa.Table) -> dict[str, Any]:
    return dict(json.loads(table.schema.metadata[SETTINGS_KEY]))


def newest_rows(table: pa.Table) -> pa.Array:
    """The index of each id's last row, in order."""
    numbered = table.select(["id"]).append_column("row", pa.arange(0, len(table)))
    return numbered.group_by("id").aggregate([("row", "max")])["row_max"].combine_chunks().sort()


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
        table = parts.at_one_moment(lambda names: pa.concat_tables(parts.tables(names, needed)))
    newest = newest_rows(table)
    return (table if len(newest) == len(table) else table.take(newest)).select(wanted)


def open_parts(uri: str | os.PathLike[str]) -> Parts:
    location = locations.resolve(os.fspath(uri))
    with locations.storage_errors(f"The output {location} cannot be opened", "Check the path and your access to it"):
        return Parts(location)
