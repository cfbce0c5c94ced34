"""Brings an output up to today's format. Each file is replaced whole, so after a kill the next run does the rest."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import pyarrow as pa

from tinyomni.display import count, say
from tinyomni.store import format_1
from tinyomni.store.parts import Parts, format_of, newer_release, settings_of
from tinyomni.store.pins import Pins
from tinyomni.store.saved_units import DAMAGE, Page, decompressed, page_names
from tinyomni.store.schema import FORMAT_VERSION, SCHEMA


def migrate(parts: Parts, pins: Pins) -> None:
    """Call it under the lock, before the pins are replaced or any new part is written."""
    outdated = _outdated_parts(parts)
    if outdated:
        say(f"Rewriting {count(len(outdated), 'part')} of {parts.uri} with today's columns. This is done once.")
    # A plain reader takes the first part's schema, so that part goes first.
    for name in outdated:
        table = parts.table(name)
        parts.write(name, table, settings_of(table))
    for name in page_names(parts):
        content = parts.read(name)
        with suppress(*DAMAGE):  # the journal reports it
            if "format" not in (stored := decompressed(content)):
                page = Page.model_validate(format_1.upgraded_page(stored, pins.settings))
                parts.publish(name, page.encode())


def _outdated_parts(parts: Parts) -> list[str]:
    names, known, outdated = parts.names(), set(_field_paths(SCHEMA)), []
    for name, schema in zip(names, parts.schemas(names), strict=True):
        stored = set(_field_paths(schema))
        if stored - known:  # rewriting or joining this part would drop those fields
            raise newer_release(parts)
        if stored != known or format_of(schema) < FORMAT_VERSION:
            outdated.append(name)
    return outdated


def _field_paths(fields: Iterable[pa.Field], prefix: str = "") -> Iterator[str]:
    for field in fields:
        yield prefix + field.name
        kind = field.type.value_type if pa.types.is_list(field.type) else field.type
        if pa.types.is_struct(kind):
            yield from _field_paths(kind, f"{prefix}{field.name}.")
