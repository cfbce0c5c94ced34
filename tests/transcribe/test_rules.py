"""What is done with a model's answers. The answers are scripted, so that each fault occurs for certain."""

import numpy as np
import pytest

from tinyomni.catalog.manifest import make_entry
from tinyomni.records.request import Request, Result
from tinyomni.records.units import Gap, MediaInfo
from tinyomni.records.window import Window
from tinyomni.rows.row import make_row
from tinyomni.transcribe.caption import caption
from tinyomni.transcribe.speech import Transcriber

WHISPER, FUSED = Transcriber("es", None, "", 100, False), Transcriber("es", "es", "Transcribe", 100, False)
SENTENCE = "Hoy es un buen día para salir a caminar un rato"


def window(seconds, voice=0.9):
    frames = round(50 * seconds)
    return Window(np.zeros((80, 2 * frames + 1), np.float32), np.full(frames, voice), np.arange(frames) / 50)


def said(text, *flags, language="es", confidence=0.9, **facts):
    return Result(text, confidence=confidence, flags=flags, language=language, **facts)


def play(task, answer):
    try:
        request = next(task)
        while True:
            request = task.send(Result() if request.align else answer(request))
    except StopIteration as end:
        return end.value


def seconds_of(request):
    return request.parts[0].mel.shape[1] // 100


def texts(transcript):
    return [(segment.text, segment.flags) for segment in transcript.segments]


@pytest.mark.parametrize("bad", [said("Hoy es", "token_limit"), said("Hoy hoy", "loop"), said("Hoy."), said("")])
def test_a_window_that_went_wrong_is_heard_again_in_parts(bad):
    transcript = play(WHISPER(window(8)), lambda request: bad if seconds_of(request) == 8 else said(SENTENCE))
    assert texts(transcript) == [(SENTENCE, ())] * 2


def test_a_loop_too_short_to_split_is_retried_and_flagged_if_it_stays():
    def cured(request):
        return said("No, no, no.") if request.no_repeats else said("No", "loop")

    assert texts(play(WHISPER(window(2)), cured)) == [("No, no, no.", ())]
    assert texts(play(WHISPER(window(1)), lambda _: said("No", "loop"))) == [("No", ("loop",))]


def test_voice_that_gives_no_text_is_reported():
    assert play(WHISPER(window(4)), lambda _: said("")).gaps == (Gap(0, pytest.approx(4), "unintelligible"),)


@pytest.mark.parametrize("transcriber", [WHISPER, FUSED])
def test_a_stock_phrase_is_kept_only_where_there_is_a_voice(transcriber):
    credit = said("Subtítulos por la comunidad de Amara.org", confidence=0.6, no_speech=0.45)
    assert texts(play(transcriber(window(2, voice=0.0)), lambda _: credit)) == []
    assert texts(play(transcriber(window(2)), lambda _: credit)) == [(credit.text, ())]


@pytest.mark.parametrize(("language", "expected"), [("es", ("fused", ())), ("en", ("whisper", ("other_language",)))])
def test_the_fused_head_gets_only_its_own_language(language, expected):
    def answer(request):
        return said("whisper", language=language) if request.for_whisper else said("fused", language=None)

    transcript = play(FUSED(window(1)), answer)
    assert texts(transcript) == [expected] and transcript.segments[0].language == language


def test_a_failed_window_makes_a_partial_row_with_a_gap(tiny):
    failed = play(WHISPER(window(2)), lambda _: Result(error="no memory"))
    late = Window(window(1).mel, window(1).voice, window(1).times + 3)
    heard = play(WHISPER(late), lambda _: said("Adiós.", confidence=0.2))
    answers = [failed, heard]
    row = make_row(make_entry("/a"), answers, MediaInfo("audio", 4, sound=(0, 4), gaps=[Gap(2, 3, "silence")]), tiny)
    assert (row["status"], row["error"], row["transcript"]) == ("partial", "no memory", "Adiós.")
    assert [gap["reason"] for gap in row["gaps"]] == ["model_error", "silence"]
    assert (row["confidence"], row["flags"], row.get("caption")) == (0.2, ["low_confidence"], None)
    assert make_row(make_entry("/a"), answers[:1], MediaInfo("audio", 2, sound=(0, 2)), tiny)["status"] == "error"


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (said("A 1.5 m wall. It is re", "token_limit"), "A 1.5 m wall."),
        (said("A wall, a door, and a", "token_limit"), "A wall, a door."),
        (said("A cat. It sits. It sits. It", "loop"), "A cat. It sits."),
        (said("A cat and a cat and", "loop"), "A cat and a dog."),
    ],
)
def test_a_caption_ends_in_a_whole_sentence(result, expected):
    task = caption(Request(("Describe",), 9))
    (segment,) = play(task, lambda request: said("A cat and a dog.") if request.no_repeats else result).segments
    assert segment.text == expected
