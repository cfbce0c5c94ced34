from hypothesis import given
from hypothesis import strategies as st

from tinyomni.catalog.manifest import make_entry
from tinyomni.media.units import Closing
from tinyomni.pipeline.assembly import Assembly
from tinyomni.pipeline.messages import Answer, Message
from tinyomni.text.captions import Caption

ENTRY = make_entry("/a")


def answer(start, text=""):
    return Answer("scene", start, start + 1, 1, Caption(text))


@given(st.lists(st.integers(0, 5), min_size=1, max_size=5), st.randoms())
def test_each_file_completes_once_whatever_the_order_and_repeats(counts, random):
    messages = [
        Message(file, index, answer(index, f"{file}.{index}") if index < count else Closing())
        for file, count in enumerate(counts)
        for index in range(count + 1)
    ]
    messages += random.choices(messages, k=len(messages))
    random.shuffle(messages)
    assembly = Assembly([make_entry(f"/{file}") for file in range(len(counts))])
    finished = [(e.id, [a.result.text for a in answers]) for e, answers, _ in filter(None, map(assembly.add, messages))]
    assert sorted(finished) == [(f"/{f}", [f"{f}.{i}" for i in range(count)]) for f, count in enumerate(counts)]


def test_a_file_with_a_lost_unit_stays_unfinished():
    assembly = Assembly([ENTRY])
    assert not any(map(assembly.add, [Message(0, 1, answer(1)), Message(0, 2, Closing())]))
    assert assembly.unfinished == {0: ENTRY}
