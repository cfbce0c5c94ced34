"""Turns a draft into sentence-sized segments."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from tinyomni.records.result import Segment, UnitResult, Word
from tinyomni.records.units import Gap
from tinyomni.records.window import FRAME_S, Window
from tinyomni.text.sentences import ends_clause, sentence_ends
from tinyomni.transcribe.draft import Draft

LONGEST_S, _LONGEST_PAUSE_S = 15.0, 2.0
_LEAD_S, _TAIL_S = 0.1, 0.2  # so that a clip cut at these times holds its first and last sounds
LOW_CONFIDENCE = 0.5
_CLAUSE_WORTH_S, _MIDDLE_WORTH_S = 0.4, 0.5


def make_segments(draft: Draft, keep_words: bool) -> tuple[Segment, ...]:
    if not draft.words:
        return ()
    timed, parts, times = _timed_words(draft), sentence_spans(draft), draft.window.times
    middles = [(timed[start - 1].end + timed[start].start) / 2 for start, _ in parts[1:]]
    limits = [float(times[0]), *middles, float(times[-1]) + FRAME_S]
    segments = []
    for (start, end), (earliest, latest) in zip(parts, pairwise(limits), strict=True):
        span = max(earliest, timed[start].start - _LEAD_S), min(latest, timed[end - 1].end + _TAIL_S)
        text, confidence = "".join(draft.words[start:end]).strip(), draft.confidence_of(start, end)
        flags = (*draft.flags, "low_confidence") if (confidence or 0) < LOW_CONFIDENCE else draft.flags
        words = tuple(timed[start:end]) if keep_words else None
        segments.append(Segment(*span, text, draft.language, confidence, flags, words, head=draft.head))
    return tuple(segments)


def sentence_spans(draft: Draft) -> list[tuple[int, int]]:
    """Each segment's first word, and the one after its last."""
    timed = _timed_words(draft)
    return [part for start, end in pairwise([0, *sentence_ends(draft.words)]) for part in _shorten(timed, start, end)]


def gaps_over(window: Window, reason: str) -> tuple[Gap, ...]:
    return tuple(Gap(start, end, reason) for start, end in window.stretches)


def failed_transcript(window: Window, error: str) -> UnitResult:
    return UnitResult(gaps=gaps_over(window, "model_error"), error=error)


def _timed_words(draft: Draft) -> list[Word]:
    spans = (draft.window.times[own[[0, -1]]].tolist() for own in draft.frames)
    return [Word(first, last + FRAME_S, word.strip()) for word, (first, last) in zip(draft.words, spans, strict=True)]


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
