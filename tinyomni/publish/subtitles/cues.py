"""Cuts sentences into cues that a viewer can read: two short lines, for one to seven seconds."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from tinyomni.display import printable
from tinyomni.text.sentences import ends_clause, ends_sentence, split_words

LINE_LENGTH, SHORTEST_S, LONGEST_S = 42, 1.0, 7.0
_CLAUSE_WORTH, _PAUSE_WORTH, _DANGLING_COST = 0.3, 0.5, 0.15  # against how unequal the two sides are, from 0 to 1
_DANGLING_LETTERS = 3  # articles and prepositions belong with what follows


class Cue(NamedTuple):
    start: float
    end: float
    text: str


def cues_of(segments: Sequence[dict[str, Any]], end: float) -> list[Cue]:
    cues = [cue for segment in segments for cue in _sentence(segment)]
    limits = [*(cue.start for cue in cues[1:]), end]
    return [
        Cue(start, max(min(own_end, start + LONGEST_S), min(start + SHORTEST_S, limit)), text)
        for (start, own_end, text), limit in zip(cues, limits, strict=False)
    ]


def _sentence(segment: dict[str, Any]) -> Iterator[Cue]:
    start, end, text = segment["start"], segment["end"], " ".join(printable(segment["text"]).split())
    if len(text) <= LINE_LENGTH and end - start <= LONGEST_S:
        yield from [Cue(start, end, text)] if text else []
        return
    words = [
        word[at : at + LINE_LENGTH] for word in split_words(text) or [text] for at in range(0, len(word), LINE_LENGTH)
    ]
    if len(segment["words"] or ()) == len(words):
        spans = [[word["start"], word["end"]] for word in segment["words"]]
        spans[0][0], spans[-1][1] = start, end
    else:  # by their share of the letters
        edges = (start + (end - start) * at / len(text) for at in accumulate(map(len, words), initial=0))
        spans = list(map(list, pairwise(edges)))
    yield from _split([Cue(first, last, word) for (first, last), word in zip(spans, words, strict=True)])


def _split(words: list[Cue]) -> Iterator[Cue]:
    lines = _lines(words)
    if lines is not None and (words[-1].end - words[0].start <= LONGEST_S or len(words) == 1):
        yield Cue(words[0].start, words[-1].end, lines)
        return
    cut = max(
        _worths(words), key=lambda each: each[0] + _PAUSE_WORTH * (words[each[1]].start - words[each[1] - 1].end)
    )[1]
    yield from _split(words[:cut])
    yield from _split(words[cut:])


def _lines(words: list[Cue]) -> str | None:
    text = "".join(word.text for word in words)
    if len(text.strip()) <= LINE_LENGTH:
        return text.strip()
    if len(text) <= 2 * LINE_LENGTH + 2:
        for _, _, at in sorted(_worths(words), reverse=True):
            if max(map(len, lines := (text[:at].strip(), text[at:].strip()))) <= LINE_LENGTH:
                return "\n".join(lines)
    return None


def _worths(words: list[Cue]) -> Iterator[tuple[float, int, int]]:
    """For each place between two words: how good a break it is, the words before it, and the characters before it."""
    *offsets, total = accumulate(len(word.text) for word in words)
    for cut, (at, word) in enumerate(zip(offsets, words, strict=False), 1):
        text = word.text
        is_break = not text[-1].isalnum() and (ends_clause(text) or ends_sentence(text))
        worth = _CLAUSE_WORTH if is_break else -_DANGLING_COST * (len(text.strip()) <= _DANGLING_LETTERS)
        yield worth - abs(2 * at / total - 1), cut, at
