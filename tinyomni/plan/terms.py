"""Finds the rows that a longer glossary could mend."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from tinyomni.records.entry import Entry
from tinyomni.records.task import FileTask
from tinyomni.settings import ResolvedSettings
from tinyomni.store.glossaries import load_terms
from tinyomni.store.parts import Parts, masked
from tinyomni.text.glossary import MOST_WORDS, Glossary
from tinyomni.text.sentences import split_words

_WORDS_AT_ONCE = 200


def ids_near_new_terms(
    parts: Parts, newest: Mapping[str, pa.Array], entries: Mapping[str, Entry], settings: ResolvedSettings
) -> Iterator[str]:
    """Of the rows with words that sound like a term that they were not made with. `newest` has each part's mask."""
    has_terms = settings.terms or any(entry.terms for entry in entries.values())
    if not (has_terms and settings.choice.head.takes_glossary):
        return

    @cache
    def added_since(digest: str | None) -> frozenset[str]:
        return frozenset(settings.terms.terms) - set(load_terms(parts, digest))

    @lru_cache(256)
    def new_terms(digest: str | None, old_own: tuple[str, ...], own: tuple[str, ...]) -> Glossary:
        return Glossary(added_since(digest).union(set(own) - set(settings.terms.terms)) - set(old_own))

    tables = parts.tables(list(newest), ["id", "transcript", "glossary", "terms"])
    for table in map(masked, tables, newest.values(), strict=True):
        for row in table.filter(pc.field("transcript") != "").to_pylist():
            if entry := entries.get(row["id"]):
                terms = new_terms(row["glossary"], tuple(row["terms"] or ()), entry.terms)
                if terms and _has_near_words(row["transcript"], terms, entry.language or settings.language):
                    yield row["id"]


def drop_units_near_terms(tasks: Iterable[FileTask], settings: ResolvedSettings) -> None:
    """A saved unit may be older than a term, and the row that it goes into will name today's glossary."""
    for task in tasks:
        if task.results and (terms := settings.terms + task.entry.terms):
            language = task.entry.language or settings.language
            task.results = {
                index: result
                for index, result in task.results.items()
                if result.role != "speech"
                or not _has_near_words(" ".join(s.text for s in result.segments), terms, language)
            }


def _has_near_words(transcript: str, terms: Glossary, language: str) -> bool:
    words = split_words(transcript)
    return any(
        terms.spellings(words[start : start + _WORDS_AT_ONCE + MOST_WORDS], language)
        for start in range(0, len(words), _WORDS_AT_ONCE)
    )
