"""Cuts sentences into cues that a viewer can read: two short lines, for one to seven seconds."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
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
    words = ([] if len(text) <= LINE_LENGTH and end - start <= LONGEST_S else split_words(text)) or [text]
    if max(map(len, words)) > LINE_LENGTH:
        words = [word[at : at + LINE_LENGTH] for word in words for at in range(0, len(word), LINE_LENGTH)]
    if len(words) > 1 and len(segment["words"] or ()) == len(words):
        starts, ends = ([word[edge] for word in segment["words"]] for edge in ("start", "end"))
    else:  # by their share of the letters
        pace = (end - start) / (len(text) or 1)
        edges = [start + pace * at for at in accumulate(map(len, words), initial=0)]
        starts, ends = edges[:-1], edges[1:]
    starts[0], ends[-1] = start, end
    return (cue for cue in _split(words, starts, ends) if cue.text)


def _split(words: list[str], starts: list[float], ends: list[float]) -> Iterator[Cue]:
    if (ends[-1] - starts[0] <= LONGEST_S or len(words) == 1) and (lines := _lines(words)) is not None:
        yield Cue(starts[0], ends[-1], lines)
        return
    *offsets, total = accumulate(map(len, words))
    worths = [
        _worth(word, at / total) + _PAUSE_WORTH * (resumed - paused)
        for word, at, paused, resumed in zip(words, offsets, ends, starts[1:], strict=False)
    ]
    cut = 1 + worths.index(max(worths))
    yield from _split(words[:cut], starts[:cut], ends[:cut])
    yield from _split(words[cut:], starts[cut:], ends[cut:])


def _lines(words: list[str]) -> str | None:
    if len(text := "".join(words).rstrip()) <= LINE_LENGTH + text.startswith(" "):
        return text.strip()
    # A word holds the space before it, which a line drops.
    latest, total = LINE_LENGTH + text.startswith(" "), len(text)
    breaks = [
        (_worth(word, at / total), at)
        for word, at in zip(words, accumulate(map(len, words)), strict=True)
        if at <= latest and total - at <= LINE_LENGTH + text.startswith(" ", at)
    ]
    if not breaks:
        return None
    _, at = max(breaks)
    return f"{text[:at].strip()}\n{text[at:].strip()}".strip()


def _worth(word: str, share: float) -> float:
    """Of a break after this word, which has that share of the text behind it."""
    is_break = not word[-1].isalnum() and (ends_clause(word) or ends_sentence(word))
    return (_CLAUSE_WORTH if is_break else -_DANGLING_COST * (len(word.strip()) <= _DANGLING_LETTERS)) - abs(
        2 * share - 1
    )
