"""What the cascade sends on, and what it keeps. The heads' answers are scripted."""

import math
from dataclasses import replace
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.transcribe.test_rules import OPTIONS, SENTENCE, play, said, seconds_of, window
from tinyomni.records.request import Result
from tinyomni.records.result import UnitResult
from tinyomni.text.sentences import split_words
from tinyomni.transcribe.cascade import Cascade

ENGLISH = "Today is the day when you should go out and walk"
CATALAN = "Avui és un bon dia per sortir a caminar una estona"


def written(request, text, confidence=0.95, share=1.0):
    """As Parakeet gives it, with a token for each word, over that share of the window."""
    words, frames = split_words(text), round(share * request.parts[0].mel.shape[1] / 2)
    logprobs = tuple((end, math.log(confidence)) for end in accumulate(len(word.encode()) for word in words))
    spans = tuple((frames * n // len(words), frames * (n + 1) // len(words)) for n in range(len(words)))
    return Result(text, confidence=confidence if words else None, logprobs=logprobs, token_frames=spans)


def hear(sound, parakeet, whisper=None, **options):
    def answer(request):
        return parakeet(request) if request.head == "parakeet" else whisper

    result = play(Cascade(replace(OPTIONS, **options))(sound), answer)
    segments = sorted(result.segments, key=lambda segment: segment.start)
    return [(each.head, each.language, each.text) for each in segments], result


def test_clear_speech_and_music_never_reach_whisper():
    found, result = hear(window(4), lambda request: written(request, SENTENCE))
    assert found == [("parakeet", "es", SENTENCE)] and result.sent_on_s == 0
    assert hear(window(20, voice=0.0), lambda request: written(request, ""))[1] == UnitResult()


@pytest.mark.parametrize("fault", [{"text": ENGLISH}, {"text": SENTENCE, "share": 0.4}, {"text": ""}])
def test_drift_and_dropped_speech_are_heard_again_by_parakeet_first(fault):
    found, result = hear(window(10), lambda r: written(r, **fault) if seconds_of(r) == 10 else written(r, SENTENCE))
    assert found == [("parakeet", "es", SENTENCE)] * 2 and result.sent_on_s == 0


@pytest.mark.parametrize("fault", [{"text": ENGLISH}, {"text": "Hoy es", "share": 0.2}, {"text": ""}])
def test_what_parakeet_cannot_mend_is_whispers(fault):
    found, result = hear(window(4), lambda request: written(request, **fault), said(SENTENCE))
    assert found == [("whisper", "es", SENTENCE)] and result.sent_on_s == 4


def test_a_worse_text_of_whispers_does_not_replace_parakeets():
    found, _ = hear(window(4), lambda r: written(r, SENTENCE, 0.65), said(SENTENCE + " más", confidence=0.5))
    assert found == [("parakeet", "es", SENTENCE)]


def test_real_english_is_named_and_a_translation_from_catalan_is_replaced():
    found, result = hear(window(4), lambda request: written(request, ENGLISH), said(ENGLISH, language="en"))
    assert found == [("parakeet", "en", ENGLISH)] and result.segments[0].flags == ("other_language",)
    found, _ = hear(window(4), lambda request: written(request, SENTENCE, 0.8), said(CATALAN, language="ca"))
    assert found == [("whisper", "ca", CATALAN)]


def test_a_language_that_parakeet_lacks_goes_straight_to_whisper():
    found, result = hear(window(4), None, said(CATALAN, language="ca"), language="ca")
    assert found == [("whisper", "ca", CATALAN)] and result.segments[0].flags == () and result.sent_on_s == 4


def test_a_failure_of_either_head_is_the_windows_error():
    for parakeet in (lambda _: Result(error="no memory"), lambda request: written(request, ENGLISH)):
        _, result = hear(window(4), parakeet, Result(error="no memory"))
        assert result.error == "no memory" and [gap.reason for gap in result.gaps] == ["model_error"]


@given(st.lists(st.sampled_from(["Hola.", "the", "casa", "¿qué?", "y", "-", "25"]), max_size=40), st.integers(5, 1500))
def test_any_draft_gives_ordered_words_inside_the_window(words, frames):
    parakeet = lambda request: written(request, " ".join(words))  # noqa: E731
    _, result = hear(window(frames / 50), parakeet, said(SENTENCE), word_times=True)
    assert result.error is None and result.sent_on_s <= frames / 50 + 1e-6
    for segment in result.segments:
        starts = [word.start for word in segment.words]
        assert 0 <= segment.start <= segment.end <= frames / 50 + 1e-6 and starts == sorted(starts)


@pytest.mark.parametrize(
    ("text", "confidence", "is_kept"), [(SENTENCE, 0.95, True), ("Okay, I'm not sure.", 0.3, False)]
)
def test_words_with_no_voice_that_whisper_rejects_stay_only_if_they_are_clear(text, confidence, is_kept):
    _, result = hear(window(6, voice=0.0), lambda r: written(r, text, confidence), said("Música", no_speech=0.8))
    assert [(each.text, each.flags) for each in result.segments] == [(text, ("maybe_no_speech",))] * is_kept
