"""Reads each manifest format as numbered rows of text."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import IO, Any

from tinyomni.storage.locations import filesystem, is_web
from tinyomni.storage.parquet import ParquetReader
from tinyomni.storage.retries import TRANSFER_DEADLINE_S, retrying

LOCATION_COLUMNS = ("uri", "url", "path", "file", "audio_filepath")
Rows = Iterator[tuple[int, dict[str, str]]]

_LISTS, _JSON, _SPREADSHEETS = ("txt", "lst", "list"), ("jsonl", "ndjson", "json"), ("xlsx", "xls", "ods")
_HEADER_WITHIN_LINES = 20
_NO_SEPARATOR = "\x1f"  # for a single column, whose paths may hold commas
csv.field_size_limit(2**31 - 1)  # a column may hold a whole transcript


class TableError(Exception):
    """Completes the sentence "The manifest ... cannot be read:"."""


def is_manifest(location: str) -> bool:
    return _extension(location) in ("csv", "tsv", "parquet", *_LISTS, *_JSON, *_SPREADSHEETS)


def column_key(name: str) -> str:
    return name.strip().lower().replace(" ", "_")


def read_rows(location: str, also: Sequence[str] = ()) -> Rows:
    """A header is known by a location column, or by one of `also`."""
    extension = _extension(location)
    if extension in _SPREADSHEETS:
        raise TableError("it is a spreadsheet. Save it as CSV UTF-8")
    storage, path = filesystem(location)
    with io.BytesIO(retrying(lambda: storage.cat_file(path), TRANSFER_DEADLINE_S)) as file:
        if extension == "parquet":
            yield from _parquet_rows(file)
            return
        try:
            lines = io.TextIOWrapper(file, "utf-8-sig").readlines()
        except UnicodeDecodeError:
            raise TableError("it is not UTF-8 text. Save it as UTF-8") from None
    yield from (
        _json_rows(lines) if extension in _JSON else _text_rows(lines, (*LOCATION_COLUMNS, *also), extension in _LISTS)
    )


def _extension(location: str) -> str:
    return (location.partition("?")[0] if is_web(location) else location).rpartition(".")[2].lower()


def _parquet_rows(file: IO[bytes]) -> Rows:
    records = (record for batch in ParquetReader(file).batches() for record in batch.to_pylist())
    return ((number, _as_text(record)) for number, record in enumerate(records, 1))


def _json_rows(lines: list[str]) -> Rows:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        record = None
        with suppress(ValueError):
            record = json.loads(line)
        if not isinstance(record, dict):
            raise TableError(f'line {number} is not a JSON object. Write one a line, such as {{"path": "a.wav"}}')
        yield number, _as_text(record)


def _as_text(record: dict[str, Any]) -> dict[str, str]:
    return {
        name: json.dumps(value, ensure_ascii=False, default=str)
        if isinstance(value, list | dict | bool)
        else str(value)
        for name, value in record.items()
        if value is not None and value == value  # pandas writes a missing value as NaN
    }


def _text_rows(lines: list[str], keys: Sequence[str], may_be_list: bool) -> Rows:
    if (found := _find_header(lines, keys)) is None:
        if not may_be_list:
            raise TableError(f"it has no header with a column for the file. Name one {', '.join(keys)}")
        yield from ((number, {"path": line.strip()}) for number, line in enumerate(lines, 1) if line[0] != "#")
        return
    header_line, separator, header = found
    names = [name.strip() or f"column_{index}" for index, name in enumerate(header, 1)]
    if repeated := [name for name in names if sum(column_key(name) == column_key(other) for other in names) > 1]:
        raise TableError(f"it has two columns named {repeated[0]}. Rename one")
    for offset, cells in _split(islice(lines, header_line, None), separator, header_line):
        if len(cells) > len(names) and any(cell.strip() for cell in cells[len(names) :]):
            raise TableError(f"line {offset} has more cells than the header. Put quotes around text with a separator")
        yield offset, dict(zip(names, cells, strict=False))


def _find_header(lines: list[str], keys: Sequence[str]) -> tuple[int, str, list[str]] | None:
    """The first line that names one of the columns, and its separator. A title may stand above it."""
    for number, line in enumerate(lines[:_HEADER_WITHIN_LINES], 1):
        for separator in (_NO_SEPARATOR, "\t", ";", ",", "|"):
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if any(column_key(cell) in keys for cell in cells):
                return number, separator, cells
    return None


def _split(lines: Iterable[str], separator: str, header_line: int) -> Iterator[tuple[int, list[str]]]:
    if separator == "\t":
        # Line by line: Common Voice's sentences have stray quotes, which would swallow the rows after them.
        for number, line in enumerate(lines, header_line + 1):
            try:
                yield number, next(csv.reader([line], delimiter="\t", strict=True))
            except csv.Error:
                yield number, line.rstrip("\n").split("\t")
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = header_line + 1
    try:
        for cells in reader:
            yield number, cells
            number = header_line + reader.line_num + 1
    except csv.Error as error:
        raise TableError(f"line {number} has a stray quote ({error}). Double it, or close it") from None
