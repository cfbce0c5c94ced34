from hypothesis import given
from hypothesis import strategies as st

from tinyomni.catalog.manifest import make_entry
from tinyomni.media.units import Closing
from tinyomni.pipeline.assembly import Assembly
from tinyomni.pipeline.messages import Message
from tinyomni.text.captions import Caption
from tinyomni.work import Answer, Work

WORK = Work(make_entry("/a"))


def answer(start, text=""):
    return Answer("scene", start, start + 1, 1, None, Caption(text))


@given(st.lists(st.integers(0, 5), min_size=1, max_size=5), st.randoms())
def test_each_file_completes_once_whatever_the_order_and_repeats(counts, random):
    messages = [
        Message(file, index, answer(index, f"{file}.{index}") if index < count else Closing())
        for file, count in enumerate(counts)
        for index in range(count + 1)
    ]
    messages += random.choices(messages, k=len(messages))
    random.shuffle(messages)
    assembly = Assembly([Work(make_entry(f"/{file}")) for file in range(len(counts))])
    finished = [
        (e.entry.id, [a.result.text for a in answers]) for e, answers, _ in filter(None, map(assembly.add, messages))
    ]
    assert sorted(finished) == [(f"/{f}", [f"{f}.{i}" for i in range(count)]) for f, count in enumerate(counts)]


def test_a_file_with_a_lost_unit_stays_unfinished():
    assembly = Assembly([WORK])
    assert not any(map(assembly.add, [Message(0, 1, answer(1)), Message(0, 2, Closing())]))
    assert assembly.unfinished == {0: WORK}


def test_answers_from_two_versions_of_a_file_are_not_mixed():
    assembly = Assembly([WORK])
    assembly.add(Message(0, 0, answer(0)))
    assert assembly.add(Message(0, 1, Closing(source_version="newer")))[2].has_changed
