"""What is done with a model's answers. The answers are scripted, so that each fault occurs for certain."""

import numpy as np
import pytest

from tinyomni.catalog.manifest import make_entry
from tinyomni.records.request import Request, Result
from tinyomni.records.units import Gap, MediaInfo
from tinyomni.records.window import Window
from tinyomni.rows.row import make_row
from tinyomni.rows.timeline import build_timeline
from tinyomni.transcribe import retries
from tinyomni.transcribe.caption import caption
from tinyomni.transcribe.fused import FusedListener
from tinyomni.transcribe.options import SpeechOptions
from tinyomni.transcribe.retries import Transcriber
from tinyomni.transcribe.whisper import WhisperListener

OPTIONS = SpeechOptions("es", 100, False, {"whisper": 80, "parakeet": 128})
WHISPER = Transcriber(WhisperListener(OPTIONS), OPTIONS)
FUSED = Transcriber(FusedListener(WhisperListener(OPTIONS), "es", "Transcribe"), OPTIONS)
SENTENCE = "Hoy es un buen día para salir a caminar un rato"


def window(seconds, voice=0.9, start=0):
    frames = round(50 * seconds)
    return Window.of(np.zeros((frames, 320), np.float32), np.full(frames, voice), start + np.arange(frames) / 50)


def said(text, *flags, language="es", confidence=0.9, **facts):
    return Result(
        text, confidence=confidence, flags=flags, language=language, **{"languages": ((language, 0.99),)} | facts
    )


def play(task, answer, align=lambda _: None):
    try:
        request = next(task)
        while True:
            request = task.send(Result(alignment=align(request)) if request.align else answer(request))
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


@pytest.mark.parametrize(("language", "expected"), [("es", ("fused", ())), ("en", ("whispering", ("other_language",)))])
def test_the_fused_head_gets_only_its_own_language(language, expected):
    def answer(request):
        return said("whispering", language=language) if request.head == "whisper" else said("fused", language=None)

    transcript = play(FUSED(window(1)), answer)
    assert texts(transcript) == [expected] and transcript.segments[0].language == language


def test_a_failed_window_makes_a_partial_row_with_a_gap(tiny):
    failed = play(WHISPER(window(2)), lambda _: Result(error="no memory"))
    late = window(1, start=3)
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


def test_a_retry_does_not_win_by_being_longer():
    def answer(request):
        return said("Lo lamentó mucho.") if seconds_of(request) == 8 else said("Lo la mentó mu cho", confidence=0.52)

    assert [text for text, _ in texts(play(WHISPER(window(8)), answer))] == ["Lo lamentó mucho."]


@pytest.mark.parametrize(("alone", "is_kept"), [("No.", True), ("a todos", False)])
def test_an_utterance_inside_a_sentence_is_recovered_and_the_sentence_goes_on(monkeypatch, alone, is_kept):
    voice = np.full(450, 0.9)
    voice[140:170] = voice[215:245] = 0
    places = [*np.array_split(np.arange(140), 4), *np.array_split(np.arange(245, 450), 6)]
    monkeypatch.setattr(
        retries, "place_words", lambda w, words, _: places if len(w) == 450 else [np.arange(12, 57)] * len(words)
    )
    sentence = "Buenos días a todos los que vienen hoy a caminar."
    result = play(
        WHISPER(window(9, voice)), lambda r: said(sentence if seconds_of(r) == 9 else alone), lambda _: object()
    )
    segments, gaps = build_timeline(result.segments, result.gaps, 0, 9)
    expected = ["Buenos días a todos", *["No."] * is_kept, "los que vienen hoy a caminar."]
    assert [segment.text for segment in segments] == expected and segments[-1].end == 9
    assert all(gap.start > 2.8 and gap.end < 4.9 for gap in gaps)


@pytest.mark.parametrize(
    ("named", "share", "text", "confidence", "expected"),
    [
        ("ca", 0.6, "Els cellers inscrits col·laboraran en la vigilància", 0.8, "ca"),
        ("gl", 0.9, "En estas situaciones empleaban efectivamente dos", 0.9, "es"),  # Spanish, whatever it is called
        ("tr", 0.5, "Tienen ve peşir taktilar", 0.3, "es"),
        ("fr", 0.9, "et", 0.1, "es"),
    ],
)
def test_whispers_guess_of_a_language_needs_the_texts_support(named, share, text, confidence, expected):
    def answer(request):
        if request.language == "es":
            return said(SENTENCE, confidence=0.85)
        return said(text, language=named, confidence=confidence, languages=((named, share),))

    (segment,) = play(WHISPER(window(2)), answer).segments
    assert segment.language == expected and ("other_language" in segment.flags) == (expected != "es")


def test_a_voice_that_whisper_doubts_is_not_called_no_speech():
    def transcript(transcriber, fused_confidence=None):
        doubted = said("la la", confidence=0.3, no_speech=0.7)
        fused = Result("Buenos días a todos", confidence=fused_confidence)
        return play(transcriber(window(2)), lambda request: doubted if request.head == "whisper" else fused)

    assert texts(transcript(FUSED, 0.9)) == [("Buenos días a todos", ("maybe_no_speech",))]
    for lost in (transcript(FUSED, 0.6), transcript(WHISPER)):
        assert not lost.segments and {gap.reason for gap in lost.gaps} == {"unintelligible"}
