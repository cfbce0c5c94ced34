from hypothesis import given
from hypothesis import strategies as st

from tinyomni.records.result import Segment
from tinyomni.records.units import Gap
from tinyomni.rows.timeline import build_timeline


@given(st.lists(st.tuples(st.sampled_from(["segment", "silence", "damaged", None]), st.integers(1, 150)), min_size=1))
def test_segments_and_gaps_cover_each_moment_once(stretches):
    segments, notes, time = [], [], 5.0
    for kind, frames in stretches:
        start, time = time, time + frames / 50
        if kind == "segment":
            segments.append(Segment(start, time, "", None, None, (), None))
        elif kind:
            notes.append(Gap(start, time, kind))
    laid, gaps = build_timeline(segments[::-1], notes[::-1], 5.0, time)
    parts = sorted([*laid, *gaps], key=lambda part: part.start)
    assert [part.start for part in parts] == [5, *(part.end for part in parts[:-1])] and parts[-1].end == time
    assert all(a.start <= b.start and b.end <= a.end for a, b in zip(laid, segments, strict=True))
