"""Reads Parquet from Python's file objects."""

from collections.abc import Iterator, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq


class ParquetReader:
    """Reads on the calling thread alone.

    Arrow's own threads need the GIL to free a buffer that Python owns. If the interpreter is exiting by then, they
    never get it, and the process waits for them for ever.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = pq.ParquetFile(file, pre_buffer=False)
        self.schema: pa.Schema = self._file.schema_arrow

    def table(self, columns: Sequence[str] | None = None) -> pa.Table:
        return self._file.read(columns, use_threads=False)

    def batches(self) -> Iterator[pa.RecordBatch]:
        return iter(self._file.iter_batches(use_threads=False))
