"""Turns the job's INPUT arguments into entries, each id once."""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tinyomni.catalog.listing import Listing
from tinyomni.catalog.manifest import Origin, make_entry, read_manifest
from tinyomni.catalog.tables import is_manifest
from tinyomni.errors import UsageError
from tinyomni.records.entry import Entry
from tinyomni.storage.errors import storage_errors
from tinyomni.storage.locations import filesystem, is_web, resolve
from tinyomni.storage.redaction import redact
from tinyomni.storage.retries import retrying


@dataclass(frozen=True)
class InputSet:
    entries: dict[str, Entry]  # by id
    skipped: int
    folders: list[str]  # that were listed in full
    versions: dict[str, str]  # by location, as far as listing has told


def find_entries(inputs: Sequence[str], exclude: str, root: str | None = None) -> InputSet:
    listing = Listing(exclude)
    entries: dict[str, Entry] = {}
    origins: dict[str, Origin] = {}
    for given in inputs:
        found_any = False
        with storage_errors(f"The input {given} cannot be read", "Check the path and your access to it"):
            for entry, origin in _expand(resolve(given), listing, root):
                found_any = True
                if entry.id in entries:
                    entry = _merge(entries[entry.id], origins[entry.id], entry, origin)
                entries[entry.id] = entry
                origins.setdefault(entry.id, origin)
        if not found_any:
            raise UsageError(f"There are no media files in {redact(given)}. Check the path.")
    return InputSet(entries, listing.skipped, listing.folders, listing.versions)


def _expand(location: str, listing: Listing, root: str | None) -> Iterator[tuple[Entry, Origin]]:
    """Each entry, and where it came from."""
    storage, path = filesystem(location)
    if not is_web(location) and glob.has_magic(location) and not storage.exists(path):
        matches = listing.matches(location)
        if all(map(is_manifest, matches)):
            for match in matches:
                yield from read_manifest(match, root)
            return
        files = listing.media(matches)
    elif retrying(lambda: storage.info(path))["type"] == "directory":
        listing.folders.append(location)
        files = listing.media(listing.walk(location))
    elif is_manifest(location):
        yield from read_manifest(location, root)
        return
    else:
        files = [location]
    yield from ((make_entry(file), None) for file in files)


def _merge(first: Entry, first_origin: Origin, second: Entry, second_origin: Origin) -> Entry:
    """A file named twice is done once."""
    first = first._replace(language=first.language or second.language, prompt=first.prompt or second.prompt)
    second = second._replace(language=second.language or first.language, prompt=second.prompt or first.prompt)
    if first.source != second.source:
        one, other = (f"row {o[0]} of {o[1]}" if o else "the inputs" for o in (first_origin, second_origin))
        raise UsageError(
            f"The id {first.id!r} stands for two different inputs, in {one} and {other}. Give each its own id."
        )
    return first._replace(
        metadata=second.metadata | first.metadata, terms=tuple(dict.fromkeys(first.terms + second.terms))
    )
