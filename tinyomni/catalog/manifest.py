"""Gives a manifest's rows their meaning: where the file is, which part of it, and under what id."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache

from tinyomni.catalog.tables import LOCATION_COLUMNS, TableError, column_key, read_rows
from tinyomni.entry import Entry
from tinyomni.errors import UsageError
from tinyomni.languages import language_code
from tinyomni.locations import filesystem, is_web, redact, resolve, storable

_COMMON_VOICE = "client_id"  # a column that marks its manifests
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d*\.?\d+(?:[eE][-+]?\d\d?)?)")


def read_manifest(location: str, root: str | None = None) -> Iterator[tuple[Entry, str]]:
    """Each entry, and the row that it came from."""
    name = storable(location)
    folder = posixpath.dirname(location.partition("?")[0] if is_web(location) else location)
    base = None if root is None else resolve(root)
    try:
        for number, row in read_rows(location):
            if any(map(str.strip, row.values())):
                base = _default_root(folder, row) if base is None else base
                yield _entry(row, number, base), f"row {number} of {name}"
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


def _entry(row: dict[str, str], number: int, folder: str) -> Entry:
    columns = _columns(tuple(row))

    def cell(key: str) -> str:
        return row[columns[key]].strip() if key in columns else ""

    named = [key for key in LOCATION_COLUMNS if cell(key)]
    if not named:
        raise TableError(f"row {number} names no file. Fill in one of {', '.join(LOCATION_COLUMNS)}, or remove the row")
    if len(named) > 1 and named[0] != "uri":
        raise TableError(f"row {number} has both {named[0]} and {named[1]}. Rename the column to read from to uri")

    start = _seconds(cell("start") or cell("offset"), number)
    end = _seconds(cell("end"), number)
    if end is None and cell("offset") and (duration := _seconds(cell("duration"), number)):
        end = (start or 0) + duration
    if end is not None and end <= (start or 0):
        raise TableError(f"row {number} does not end after it starts. Correct its times")
    track = cell("audio_track").removesuffix(".0")
    if track and not track.isdecimal():
        raise TableError(f"row {number} has the audio_track {track!r}. Give a number, counting from 0")
    spoken = cell("language") or cell("lang") or (cell("locale") if _COMMON_VOICE in columns else "")
    if (language := language_code(spoken) if spoken else None) is None and spoken:
        raise TableError(f"row {number} has the language {spoken!r}. Write a code such as es, or rename the column")

    taken = (columns[named[0]], columns.get("id"))
    metadata = {name: redact(value) for name, value in row.items() if name not in taken}
    path = cell(named[0])
    location = resolve(path if "/" in path else path.replace("\\", "/"), folder)  # as typed on Windows
    part = (start, end, int(track) if track else None)
    return make_entry(location, cell("id"), *part, language, cell("prompt") or None, metadata)


@lru_cache(256)
def _columns(names: tuple[str, ...]) -> dict[str, str]:
    return {column_key(name): name for name in names}


def _seconds(text: str, number: int) -> float | None:
    if not text:
        return None
    # A comma before three digits may mark thousands, unless it is in a subtitle's clock time.
    ambiguous = re.fullmatch(r"[1-9]\d{0,2},\d{3}", text)
    if ambiguous or not (match := _TIME.fullmatch(text.replace(",", "."))):
        raise TableError(f"row {number} has the time {text!r}. Write seconds (90.5) or 0:01:30.5, or rename the column")
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds
