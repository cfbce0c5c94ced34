"""Lays a file's segments and gaps end to end, so that each moment of its sound is in exactly one."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tinyomni.records.result import Segment, Word
from tinyomni.records.units import Gap

_SHORTEST_GAP_S = 0.2  # a shorter one joins its segment
_FRINGE_S = 0.7  # the margin that a window keeps around a silence is part of that silence


def build_timeline(
    segments: Sequence[Segment], notes: Sequence[Gap], start: float, end: float
) -> tuple[list[Segment], list[Gap]]:
    """`notes` explain some stretches without text. In the others, the model heard no speech."""
    notes, segments = sorted(notes, key=lambda note: note.start), sorted(segments, key=lambda segment: segment.start)
    if segments and segments[-1].start >= end:  # decoding failed before it could tell the length
        end = segments[-1].end
    timed: list[Segment] = []
    gaps: list[Gap] = []
    reached = start
    for segment, limit in zip(segments, [*(later.start for later in segments[1:]), end], strict=False):
        first = reached if segment.start - reached < _SHORTEST_GAP_S else segment.start
        gaps += _explain(notes, reached, first)
        limit = max(first, limit)
        reached = limit if limit - segment.end < _SHORTEST_GAP_S else segment.end
        words = segment.words and tuple(
            Word(min(word.start, reached), min(word.end, reached), word.text) for word in segment.words
        )
        timed.append(replace(segment, start=first, end=reached, words=words))
    return timed, [*gaps, *_explain(notes, reached, end)]


def _explain(notes: Sequence[Gap], start: float, end: float) -> Iterator[Gap]:
    gaps: list[Gap] = []
    reached = start
    for index in range(max(0, bisect_right(notes, start, key=lambda note: note.start) - 1), len(notes)):
        note = notes[index]
        if note.start >= end:
            break
        if note.end > reached:
            fringe_s = _FRINGE_S if note.reason == "silence" else _SHORTEST_GAP_S
            if note.start - reached > fringe_s:
                gaps.append(Gap(reached, reached := note.start, "no_speech"))
            gaps.append(Gap(reached, reached := end if end - note.end < fringe_s else note.end, note.reason))
    if reached < end:
        gaps.append(Gap(reached, end, "no_speech"))
    for gap, following in zip(gaps, [*gaps[1:], None], strict=False):
        if following is None or following.reason != gap.reason:
            yield Gap(start, start := gap.end, gap.reason)
