"""Turns a window's text and its words' frames into sentence-sized segments."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import fmean

import numpy as np

from tinyomni.records.request import Result
from tinyomni.records.result import Segment, Word
from tinyomni.records.window import FRAME_S, Window
from tinyomni.text.sentences import ends_clause, sentence_ends

LONGEST_S, _LONGEST_PAUSE_S = 15.0, 2.0
_LEAD_S, _TAIL_S = 0.1, 0.2  # so that a clip cut at these times holds its first and last sounds
_CLAUSE_WORTH_S, _MIDDLE_WORTH_S = 0.4, 0.5


def make_segments(
    window: Window, result: Result, words: Sequence[str], frames: Sequence[np.ndarray], keep_words: bool
) -> list[Segment]:
    spans = (window.times[own[[0, -1]]].tolist() for own in frames)
    timed = [Word(first, last + FRAME_S, word.strip()) for word, (first, last) in zip(words, spans, strict=True)]
    parts = [part for start, end in pairwise([0, *sentence_ends(words)]) for part in _shorten(timed, start, end)]
    offsets = list(accumulate((len(word.encode()) for word in words), initial=0))
    middles = [(timed[start - 1].end + timed[start].start) / 2 for start, _ in parts[1:]]
    limits = [float(window.times[0]), *middles, float(window.times[-1]) + FRAME_S]
    segments = []
    for (start, end), (earliest, latest) in zip(parts, pairwise(limits), strict=True):
        logprobs = [logprob for offset, logprob in result.logprobs if offsets[start] < offset <= offsets[end]]
        confidence = math.exp(fmean(logprobs)) if logprobs and len(parts) > 1 else result.confidence
        span = max(earliest, timed[start].start - _LEAD_S), min(latest, timed[end - 1].end + _TAIL_S)
        text, kept = "".join(words[start:end]).strip(), tuple(timed[start:end]) if keep_words else None
        segments.append(Segment(*span, text, result.language, confidence, result.flags, kept))
    return segments


def _shorten(words: Sequence[Word], start: int, end: int) -> Iterator[tuple[int, int]]:
    """A sentence, in parts if it is very long or holds a long pause."""
    pauses = {cut: words[cut].start - words[cut - 1].end for cut in range(start + 1, end)}
    if not pauses or (
        words[end - 1].end - words[start].start <= LONGEST_S and max(pauses.values()) <= _LONGEST_PAUSE_S
    ):
        yield start, end
        return

    def worth(cut: int) -> float:
        balance = 2 * min(cut - start, end - cut) / (end - start)
        return pauses[cut] + _CLAUSE_WORTH_S * ends_clause(words[cut - 1].text) + _MIDDLE_WORTH_S * balance

    cut = max(pauses, key=worth)
    yield from _shorten(words, start, cut)
    yield from _shorten(words, cut, end)
