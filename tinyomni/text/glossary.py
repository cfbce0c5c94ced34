"""Names and terms, and the words of a text that sound like one of them but are spelt otherwise."""

import hashlib
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from tinyomni.records.request import Spelling
from tinyomni.text.lexicon import has_lexicon, zipf

MOST_TERMS, LONGEST_TERM = 20_000, 100
MOST_WORDS = 6  # that are compared with one term
_NEAR, _NEAR_IF_KNOWN, _KNOWN_ZIPF = 0.65, 0.8, 3.0
_TERM_ZIPF = 5.3  # a term is expected as often as an everyday word
_UNLISTED_ZIPF = 1.0
_SHORTEST_SOUND = 3
_MOST_RIVALS = 3  # terms for one place
_BARE = re.compile(r"(\W*)(.*?)(\W*)", re.DOTALL)
# Letters that Spanish says alike, in most of its accents.
_SOUNDS = [
    (re.compile(letters), sound)
    for letters, sound in [
        ("ch|sh|tx", "C"), ("ph", "f"), ("h", ""), ("c(?=[ei])|z", "s"), ("g(?=[ei])", "j"), ("gu(?=[ei])", "g"),
        ("qu?|c", "k"), ("v", "b"), ("w", "u"), ("ll|y", "i"), ("x", "ks"), (r"(.)\1+", r"\1"),
    ]
]  # fmt: skip


class Glossary:
    def __init__(self, terms: Iterable[str] = ()) -> None:
        cleaned = (" ".join(unicodedata.normalize("NFC", term).split()) for term in terms)
        self.terms = tuple(sorted(set(filter(sound_of, cleaned))))

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __add__(self, terms: Sequence[str]) -> Self:
        return type(self)([*self.terms, *terms]) if terms else self

    @cached_property
    def digest(self) -> str | None:
        return hashlib.sha256("\n".join(self.terms).encode()).hexdigest()[:16] if self.terms else None

    @cached_property
    def _sounds(self) -> list[str]:
        return list(map(sound_of, self.terms))

    @cached_property
    def _reach(self) -> int:
        """A term may be heard as two words more than it has."""
        return min(MOST_WORDS, max(len(term.split()) for term in self.terms) + 2)

    def spellings(self, words: Sequence[str], language: str | None) -> list[Spelling]:
        """Other readings of `split_words`' words, the nearest first."""
        openings, bare, closings = zip(*map(_split_punctuation, words), strict=True)
        found: list[Spelling] = []
        taken: set[tuple[int, str]] = set()  # each word, with the terms that a nearer match has over it
        settled: set[int] = set()  # words that are spelt as a term already
        for nearness, start, end, term in self._matches(bare):
            places = range(start, end)
            is_beaten = any((place, term) in taken for place in places)
            taken.update((place, term) for place in places)
            written, rarest = " ".join(bare[start:end]), min(_zipf(word, language) for word in bare[start:end])
            is_also_a_word = rarest >= _KNOWN_ZIPF and written.casefold() == term.casefold()  # as Rosa is
            if written == term or is_also_a_word:
                settled.update(places)
                continue
            is_near = nearness >= (_NEAR_IF_KNOWN if rarest >= _KNOWN_ZIPF else _NEAR)
            rivals = sum(each.first < end and start < each.last for each in found)
            if is_near and not is_beaten and rivals < _MOST_RIVALS and (rarest < _TERM_ZIPF or end - start > 1):
                log_odds = math.log(10) * max(0, _TERM_ZIPF - rarest)
                found.append(Spelling(start, end, term, openings[start] + term + closings[end - 1], log_odds))
        return [each for each in found if not settled.issuperset(range(each.first, each.last))]

    def _matches(self, words: Sequence[str]) -> list[tuple[float, int, int, str]]:
        """Each run of words that sounds like a term: how nearly, its first word and the next, and the term."""
        sounds = list(map(sound_of, words))
        runs = ((start, end) for end in range(1, len(words) + 1) for start in range(max(0, end - self._reach), end))
        heard = {run: sound for run in runs if len(sound := "".join(sounds[slice(*run)])) >= _SHORTEST_SOUND}
        nearness = cdist(
            list(heard.values()), self._sounds, scorer=Levenshtein.normalized_similarity, score_cutoff=_NEAR
        )
        starts, ends = [start for start, _ in heard], [end for _, end in heard]
        pairs = zip(*np.nonzero(nearness), strict=True)
        return sorted(
            ((float(nearness[run, term]), starts[run], ends[run], self.terms[term]) for run, term in pairs),
            reverse=True,
        )


@lru_cache(2**16)
def sound_of(text: str) -> str:
    sound = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))
    for letters, same in _SOUNDS:
        sound = letters.sub(same, sound)
    return sound


def _split_punctuation(word: str) -> tuple[str, ...]:
    """What stands before its first letter, the word, and what follows its last."""
    match = _BARE.fullmatch(word)
    assert match is not None
    return match.groups()


def _zipf(word: str, language: str | None) -> float:
    listed = language if language and has_lexicon(language) else "es"
    return max(_UNLISTED_ZIPF, zipf(word, listed))
