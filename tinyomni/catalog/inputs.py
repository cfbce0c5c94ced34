"""Turns the job's INPUT arguments into entries, each id once."""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tinyomni.catalog.listing import Listing
from tinyomni.catalog.manifest import make_entry, read_manifest
from tinyomni.catalog.tables import is_manifest
from tinyomni.entry import Entry
from tinyomni.errors import UsageError
from tinyomni.locations import filesystem, is_web, redact, resolve, storage_errors


@dataclass(frozen=True)
class Found:
    entries: list[Entry]
    skipped: int


def find_entries(inputs: Sequence[str], exclude: str, root: str | None = None) -> Found:
    listing = Listing(exclude)
    entries: dict[str, tuple[Entry, str]] = {}
    for given in inputs:
        found_any = False
        with storage_errors(f"The input {given} cannot be read", "Check the path and your access to it"):
            for entry, origin in _expand(resolve(given), listing, root):
                found_any = True
                entries[entry.id] = (
                    _merge(*entries[entry.id], entry, origin) if entry.id in entries else (entry, origin)
                )
        if not found_any:
            raise UsageError(f"There are no media files in {redact(given)}. Check the path.")
    return Found([entry for entry, _ in entries.values()], listing.skipped)


def _expand(location: str, listing: Listing, root: str | None) -> Iterator[tuple[Entry, str]]:
    """Each entry, and where it came from."""
    storage, path = filesystem(location)
    if not is_web(location) and glob.has_magic(location) and not storage.exists(path):
        matches = listing.matches(location)
        if all(map(is_manifest, matches)):
            for match in matches:
                yield from read_manifest(match, root)
            return
        files = listing.media(matches)
    elif storage.info(path)["type"] == "directory":
        files = listing.media(listing.walk(location))
    elif is_manifest(location):
        yield from read_manifest(location, root)
        return
    else:
        files = [location]
    yield from ((make_entry(file), "the inputs") for file in files)


def _merge(first: Entry, first_origin: str, second: Entry, second_origin: str) -> tuple[Entry, str]:
    """A file named twice is done once."""
    first = replace(first, language=first.language or second.language, prompt=first.prompt or second.prompt)
    second = replace(second, language=second.language or first.language, prompt=second.prompt or first.prompt)
    if first.source != second.source:
        raise UsageError(
            f"The id {first.id!r} stands for two different inputs, in {first_origin} and {second_origin}. "
            "Give each its own id."
        )
    return replace(first, metadata=second.metadata | first.metadata), first_origin
