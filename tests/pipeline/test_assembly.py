from hypothesis import given
from hypothesis import strategies as st

from tinyomni.catalog.manifest import make_entry
from tinyomni.pipeline.assembly import Assembly
from tinyomni.pipeline.messages import Message
from tinyomni.records.result import Segment, UnitResult
from tinyomni.records.task import FileTask
from tinyomni.records.units import MediaInfo

WORK = FileTask(make_entry("/a"))


def answer(start, text=""):
    return UnitResult((Segment(0, 0, text),), role="scene", start=start, end=start + 1, length_s=1)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=5), st.randoms())
def test_each_file_completes_once_whatever_the_order_and_repeats(counts, random):
    messages = [
        Message(file, index, answer(index, f"{file}.{index}") if index < count else MediaInfo())
        for file, count in enumerate(counts)
        for index in range(count + 1)
    ]
    messages += random.choices(messages, k=len(messages))
    random.shuffle(messages)
    assembly = Assembly([FileTask(make_entry(f"/{file}")) for file in range(len(counts))])
    finished = [
        (e.entry.id, [a.segments[0].text for a in answers])
        for e, answers, _ in filter(None, map(assembly.add, messages))
    ]
    assert sorted(finished) == [(f"/{f}", [f"{f}.{i}" for i in range(count)]) for f, count in enumerate(counts)]


def test_a_file_with_a_lost_unit_stays_unfinished():
    assembly = Assembly([WORK])
    assert not any(map(assembly.add, [Message(0, 1, answer(1)), Message(0, 2, MediaInfo())]))
    assert assembly.unfinished == {0: WORK}


def test_answers_from_two_versions_of_a_file_are_not_mixed():
    assembly = Assembly([WORK])
    assembly.add(Message(0, 0, answer(0)))
    assert assembly.add(Message(0, 1, MediaInfo(source_version="newer")))[2].has_changed
