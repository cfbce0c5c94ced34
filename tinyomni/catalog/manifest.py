"""Gives a manifest's rows their meaning: where the file is, which part of it, and under what id."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from tinyomni.catalog.tables import LOCATION_COLUMNS, TableError, column_key, read_rows
from tinyomni.errors import UsageError
from tinyomni.records.entry import Entry
from tinyomni.storage.locations import filesystem, is_web, resolve
from tinyomni.storage.redaction import redact, storable
from tinyomni.text.glossary import LONGEST_TERM, Glossary
from tinyomni.text.languages import language_code

Origin = tuple[int, str] | None  # a row's number, and its manifest

_COMMON_VOICE = "client_id"  # a column that marks its manifests
_MEANINGFUL = {
    *LOCATION_COLUMNS, "id", "start", "end", "offset", "duration", "audio_track", "language", "lang", "locale",
    "prompt", "glossary",
}  # fmt: skip
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d*\.?\d+(?:[eE][-+]?\d\d?)?)")


def read_manifest(location: str, root: str | None = None) -> Iterator[tuple[Entry, Origin]]:
    """Each entry, and the row that it came from."""
    return read_as(entry_of, location, root)


def read_as[T](
    make: Callable[[dict[str, str], int, str], T], location: str, root: str | None, also: Sequence[str] = ()
) -> Iterator[tuple[T, Origin]]:
    """`make` is given a row, its number, and the folder where its relative paths start."""
    name = storable(location)
    folder = posixpath.dirname(location.partition("?")[0] if is_web(location) else location)
    base = None if root is None else resolve(root)
    try:
        for number, row in read_rows(location, also):
            if any(map(str.strip, row.values())):
                base = _default_root(folder, row) if base is None else base
                yield make(row, number, base), (number, name)
    except TableError as error:
        raise UsageError(f"The manifest {name} cannot be read: {error}.") from None


def make_entry(
    location: str,
    given_id: str = "",
    start: float | None = None,
    end: float | None = None,
    track: int | None = None,
    language: str | None = None,
    prompt: str | None = None,
    metadata: dict[str, str] | None = None,
) -> Entry:
    uri = storable(location)
    fragment = []  # in the style of W3C media fragments
    if start is not None or end is not None:
        fragment.append(f"t={start or 0:.12g}" + ("" if end is None else f",{end:.12g}"))
    if track is not None:
        fragment.append(f"track={track}")
    default_id = f"{uri}#{'&'.join(fragment)}" if fragment else uri
    return Entry(redact(given_id) or default_id, uri, location, start, end, track, language, prompt, metadata or {})


def _default_root(folder: str, row: dict[str, str]) -> str:
    """Common Voice lists bare file names, and keeps the files in clips/."""
    if _COMMON_VOICE in row and "/" not in row.get("path", "/"):
        storage, path = filesystem(clips := resolve("clips", folder))
        return clips if storage.isdir(path) else folder
    return folder


def entry_of(row: dict[str, str], number: int, folder: str) -> Entry:
    columns, is_common_voice = _columns(tuple(row))
    cells = {key: text for key, name in columns.items() if (text := row[name].strip())}
    named = [key for key in LOCATION_COLUMNS if key in cells]
    if not named:
        raise TableError(f"row {number} names no file. Fill in one of {', '.join(LOCATION_COLUMNS)}, or remove the row")
    if len(named) > 1 and named[0] != "uri":
        raise TableError(f"row {number} has both {named[0]} and {named[1]}. Rename the column to read from to uri")
    spoken = cells.get("language") or cells.get("lang") or (cells.get("locale") if is_common_voice else None)
    if (language := spoken and language_code(spoken)) is None and spoken:
        raise TableError(f"row {number} has the language {spoken!r}. Write a code such as es, or rename the column")

    taken, path = (columns[named[0]], columns.get("id")), cells[named[0]]
    metadata = {name: redact(value) for name, value in row.items() if name not in taken}
    location = resolve(path if "/" in path else path.replace("\\", "/"), folder)  # as typed on Windows
    entry = make_entry(location, cells.get("id", ""), *_part(cells, number), language, cells.get("prompt"), metadata)
    return entry._replace(terms=_terms(cells["glossary"], number)) if "glossary" in cells else entry


def _part(cells: dict[str, str], number: int) -> tuple[float | None, float | None, int | None]:
    """The row's start, end and audio track."""
    start = _seconds(cells.get("start") or cells.get("offset"), number)
    end = _seconds(cells.get("end"), number)
    if end is None and "offset" in cells and (duration := _seconds(cells.get("duration"), number)):
        end = (start or 0) + duration
    if end is not None and end <= (start or 0):
        raise TableError(f"row {number} does not end after it starts. Correct its times")
    track = cells.get("audio_track", "").removesuffix(".0")
    if track and not track.isdecimal():
        raise TableError(f"row {number} has the audio_track {track!r}. Give a number, counting from 0")
    return start, end, int(track) if track else None


def _terms(cell: str, row: int) -> tuple[str, ...]:
    terms = re.split(r"[;,|\n]", cell)
    if cell.startswith("["):
        with suppress(ValueError):
            terms = [str(term) for term in json.loads(cell) if term]
    if any(len(term) > LONGEST_TERM for term in terms):
        raise TableError(f"row {row} has a glossary term of over {LONGEST_TERM} characters. Put a ; between terms")
    return Glossary(terms).terms


@lru_cache(256)
def _columns(names: tuple[str, ...]) -> tuple[dict[str, str], bool]:
    """The columns with a meaning, by their keys; and whether these are Common Voice's."""
    return {key: name for name in names if (key := column_key(name)) in _MEANINGFUL}, _COMMON_VOICE in names


def _seconds(text: str | None, number: int) -> float | None:
    if not text:
        return None
    # A comma before three digits may mark thousands, unless it is in a subtitle's clock time.
    ambiguous = re.fullmatch(r"[1-9]\d{0,2},\d{3}", text)
    if ambiguous or not (match := _TIME.fullmatch(text.replace(",", "."))):
        raise TableError(f"row {number} has the time {text!r}. Write seconds (90.5) or 0:01:30.5, or rename the column")
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds
