"""Finds words in speech and captions, whatever their case and accents."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tinyomni.display import clock, printable
from tinyomni.errors import UsageError
from tinyomni.store.columns import unnest
from tinyomni.store.reading import scan
from tinyomni.text.sentences import UNSPACED

_SOURCES = {"speech": ("segments", "text"), "scene": ("scenes", "caption"), "image": ("pages", "caption")}
_ACCENTS = "\u0300-\u036f"
_WORD = re.compile(rf"(?:[^\W_]|[{_ACCENTS}\u0900-\u0dff\u0e30-\u0e4e])+\*?")  # with the vowel signs of Indic scripts
_LONGEST_QUERY, _CONTEXT = 200, 60


@dataclass(frozen=True)
class Term:
    """A word, a prefix or a phrase."""

    words: list[str]

    def pattern(self, letter: str) -> str:
        """`letter` is the inside of a class: Arrow's expressions and Python's spell it differently."""
        gap, first, last = f"[^{letter}{_ACCENTS}]", self.words[0][0], self.words[-1][-1]
        opening = "" if re.match(f"[{UNSPACED}]", first) else f"(?:^|{gap})"
        closing = "" if re.match(f"[*{UNSPACED}]", last) else f"(?:$|{gap})"
        spelled = ("".join(f"[{letter}]*" if each == "*" else _variants(each) for each in word) for word in self.words)
        return f"(?i){opening}({f'{gap}+'.join(spelled)}){closing}"


def search(uri: str, query: str, limit: int) -> dict[str, Any]:
    """The first `limit` places, by id and time, where one sentence or caption holds every term; and their total."""
    if len(query) > _LONGEST_QUERY:
        raise UsageError(f"A query may have up to {_LONGEST_QUERY} characters.")
    pieces = re.findall(r'"[^"]*"|\S+', unicodedata.normalize("NFC", query.lower()))
    if not (terms := [Term(words) for piece in pieces if (words := _WORD.findall(piece))]):
        raise UsageError("The query has no letters or digits. Give it a word.")
    total, hits = scan(uri, ["id", "uri", *(column for column, _ in _SOURCES.values())], partial(_find, terms, limit))
    first = re.compile(terms[0].pattern(r"\w"))
    return {"total": total, "hits": [_located(hit, first) for hit in hits]}


def _find(terms: list[Term], limit: int, tables: Iterator[pa.Table]) -> tuple[int, list[dict[str, Any]]]:
    total, hits = 0, list[dict[str, Any]]()
    for table in tables:
        for source, (column, field) in _SOURCES.items():
            conditions = (pc.match_substring_regex(pc.field(field), term.pattern(r"\pL\pN")) for term in terms)
            parts = unnest(table, column).filter(reduce(pc.Expression.__and__, conditions))
            total += len(parts)
            for name in ("id", "uri"):
                parts = parts.append_column(name, table[name].take(parts["row"]))
            first = parts.sort_by([("id", "ascending"), ("index", "ascending")]).slice(0, limit or None)
            hits += (part | {"source": source, "text": part[field]} for part in first.to_pylist())
    hits.sort(key=lambda hit: (hit["id"], hit.get("start", hit["index"])))
    return total, hits[: limit or None]


def _located(hit: dict[str, Any], first_term: re.Pattern[str]) -> dict[str, Any]:
    text, time = hit["text"], hit.get("start")
    start, end = match.span(1) if (match := first_term.search(text)) else (0, 0)
    reached = 0
    for word in hit.get("words") or ():
        reached = text.find(word["text"], reached) + len(word["text"])
        if reached > start:
            time = word["start"]
            break
    before, after = max(0, start - _CONTEXT), end + _CONTEXT
    context = "…" * (before > 0) + text[before:after] + "…" * (after < len(text))
    return {name: hit.get(name) for name in ("id", "uri", "source", "page", "text")} | {
        "time": time,
        "context": context,
    }


def describe(found: dict[str, Any]) -> Iterator[str]:
    for hit in found["hits"]:
        place = f"page {hit['page']}" if hit["time"] is None else clock(int(hit["time"]))
        verb = "says" if hit["source"] == "speech" else "shows"
        yield printable(f"{hit['uri']}  {place}  {verb}: {hit['context']}")


def _variants(letter: str) -> str:
    """An n also finds ñ, for keyboards that lack it. An ñ finds only itself: año is not ano."""
    if letter == "ñ":
        return "(?:ñ|n\u0303)"
    base = _without_accents(letter)
    return f"[{base}{_accented()[base]}][{_ACCENTS}]*" if base else ""


def _without_accents(letter: str) -> str:
    return unicodedata.normalize("NFC", re.sub(f"[{_ACCENTS}]", "", unicodedata.normalize("NFD", letter)))


@cache
def _accented() -> dict[str, str]:
    forms: dict[str, str] = defaultdict(str)
    for letter in filter(str.islower, map(chr, range(0xC0, 0x2000))):
        forms[_without_accents(letter)] += letter
    return forms
