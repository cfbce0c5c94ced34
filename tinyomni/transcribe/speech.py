"""A window to timed sentences. Drops text that the voice detector and the no-speech score mark as hallucinated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tinyomni.records.request import Request, Result, Speech, Task
from tinyomni.records.result import Segment, UnitResult
from tinyomni.records.units import Gap
from tinyomni.records.window import FRAME_S, SURE_VOICE, Window
from tinyomni.text.metrics import align_transcripts
from tinyomni.text.sentences import sentence_ends, split_words
from tinyomni.transcribe.segments import LONGEST_S, make_segments
from tinyomni.transcribe.timing import place_words, utterances

_SHORTEST_VOICE_S = 0.15
_A_PHRASE_S, _VOICED_SHARE = 0.75, 0.3
_NO_SPEECH = 0.5
_CONFIDENT, _NO_SPEECH_WITHOUT_VOICE = 0.5, 0.4
_SHORTEST_TO_SPLIT = round(3 / FRAME_S)
_SPLITS_FOR_MORE_TEXT = 2
_LONG_VOICE_S, _FEWEST_BYTES_A_SECOND = 3.0, 5  # ordinary speech has 15
_LONGEST_WORD_S, _DIGIT_S = 1.8, 0.6
_RIVAL_LANGUAGE = 0.03  # clear speech in one language mostly gives under 0.01


@dataclass(frozen=True)
class Transcriber:
    language: str | None  # the one expected; None to detect it
    fused_language: str | None  # the one that the fused head is asked in; None where Whisper's head does all
    prompt: str
    max_tokens: int
    word_times: bool
    second_opinion: bool = False

    def __call__(self, window: Window, splits: int = 0) -> Task[UnitResult]:
        speech = Speech(window.mel, is_reused=True)
        request, result = yield from self._listen(window, speech)
        can_split = len(window) >= _SHORTEST_TO_SPLIT
        if "loop" in result.flags and not can_split:
            retried = yield replace(request, no_repeats=True)
            result = result if retried.flags or retried.error else _in_place_of(result, retried)
        if result.error:
            return failed_transcript(window, result.error)
        if result.flags and can_split:
            return (yield from self._in_halves(window, splits))

        words = split_words(result.text)
        frames, is_aligned = yield from self._place(window, speech, words, result.language)
        is_sparse = _is_sparse(window, words, frames)
        whole = self._transcript(window, result, words, frames, is_sparse)
        # Whisper keeps to one language in a window, and translates or drops a sentence in another.
        may_be_mixed = result.rival_language >= _RIVAL_LANGUAGE and window.voice_s >= _LONG_VOICE_S
        if can_split and ((is_sparse and splits < _SPLITS_FOR_MORE_TEXT) or (may_be_mixed and window.has_inner_pause)):
            halves = yield from self._in_halves(window, splits)
            if len(_confident_languages(halves)) > 1 or (is_sparse and _characters(halves) > _characters(whole)):
                return halves
        if is_aligned and splits < _SPLITS_FOR_MORE_TEXT:
            whole += yield from self._left_out(window, result, frames)
        return whole

    def _left_out(self, window: Window, result: Result, frames: list[np.ndarray]) -> Task[UnitResult]:
        """A model may pass over a whole sentence. Each utterance on which no word fell is heard again, alone."""
        found = UnitResult()
        for start, end in utterances(window, frames):
            alone = yield from self(window.part(start, end), _SPLITS_FOR_MORE_TEXT)
            is_new = all(_letters(segment.text) not in _letters(result.text) for segment in alone.segments)
            found += alone if is_new and (_confident_languages(alone) or alone.gaps) else UnitResult()
        return found

    def _in_halves(self, window: Window, splits: int) -> Task[UnitResult]:
        first, second = window.halves()
        return (yield from self(first, splits + 1)) + (yield from self(second, splits + 1))

    def _listen(self, window: Window, speech: Speech) -> Task[tuple[Request, Result]]:
        """Whisper always hears first: only it can tell the language, and that nobody speaks."""
        request = Request((speech,), self.max_tokens, self.language, for_whisper=True)
        heard = None
        if self.fused_language and not self.second_opinion and window.voice_s >= _SHORTEST_VOICE_S:
            heard = yield replace(request, max_tokens=0)
        if heard is None or heard.error or heard.language != self.fused_language or heard.no_speech >= _NO_SPEECH:
            heard = yield request
            # Where the detector hears a voice, the fused head may make out what Whisper's cannot.
            is_worth_asking = heard.language == self.fused_language and _is_mostly_voice(window)
            if is_hallucination(window, heard) and not is_worth_asking:
                return request, Result()
        if heard.error or heard.language != self.fused_language:
            return request, heard
        request = Request((speech, self.prompt), self.max_tokens)
        result = yield request
        result = replace(result, no_speech=heard.no_speech, rival_language=heard.rival_language)
        if is_hallucination(window, heard) and is_hallucination(window, result):
            return request, Result()
        return request, replace(
            result, language=heard.language, second_opinion=heard.text if self.second_opinion else None
        )

    def _place(
        self, window: Window, speech: Speech, words: list[str], language: str | None
    ) -> Task[tuple[list[np.ndarray], bool]]:
        if not words:
            return [], False
        is_compact = window.times[-1] - window.times[0] <= LONGEST_S and len(utterances(window)) < 2
        if is_compact and len(sentence_ends(words)) == 1 and not self.word_times:
            return place_words(window, words, None), False  # only the outer times are used
        result = yield Request((speech,), 0, language, for_whisper=True, align=tuple(words))
        return place_words(window, words, result.alignment), result.alignment is not None

    def _transcript(
        self, window: Window, result: Result, words: list[str], frames: list[np.ndarray], is_sparse: bool
    ) -> UnitResult:
        if not words:
            return UnitResult(gaps=_gaps(window, "unintelligible") if is_sparse else ())
        notes = {
            "sparse_text": is_sparse,
            "other_language": self.language not in (None, result.language),
            "maybe_no_speech": result.no_speech >= _NO_SPEECH or window.voice_s < _SHORTEST_VOICE_S,
        }
        result = replace(result, flags=(*result.flags, *(flag for flag, holds in notes.items() if holds)))
        segments = make_segments(window, result, words, frames, self.word_times)
        if result.second_opinion is not None:
            opinions = align_transcripts([segment.text for segment in segments], result.second_opinion)
            segments = [replace(each, second_opinion=other) for each, other in zip(segments, opinions, strict=True)]
        return UnitResult(tuple(map(_with_confidence_flag, segments)))


def failed_transcript(window: Window, error: str) -> UnitResult:
    return UnitResult(gaps=_gaps(window, "model_error"), error=error)


def _characters(result: UnitResult) -> int:
    return sum(len(segment.text) for segment in result.segments)


def _confident_languages(result: UnitResult) -> set[str | None]:
    return {segment.language for segment in result.segments if "low_confidence" not in segment.flags}


def _in_place_of(first: Result, retried: Result) -> Result:
    return replace(retried, language=first.language, second_opinion=first.second_opinion)


def is_hallucination(window: Window, result: Result) -> bool:
    """No list of stock phrases is kept, as any of them may really be said."""
    confidence = result.confidence or 0
    if result.error:
        return False
    if window.voice_s < _SHORTEST_VOICE_S:
        return "loop" in result.flags or confidence < _CONFIDENT or result.no_speech >= _NO_SPEECH_WITHOUT_VOICE
    return result.no_speech >= max(_NO_SPEECH, confidence)


def _is_mostly_voice(window: Window) -> bool:
    return window.voice_s >= max(_A_PHRASE_S, _VOICED_SHARE * len(window) * FRAME_S)


def _is_sparse(window: Window, words: Sequence[str], frames: Sequence[np.ndarray]) -> bool:
    """Whether speech seems to be left out: there is little text, or one word has had to take in a lot of voice."""
    if not words and _is_mostly_voice(window):
        return True
    voiced = window.voice >= SURE_VOICE
    if any(
        voiced[own].sum() * FRAME_S > _LONGEST_WORD_S + _DIGIT_S * sum(map(str.isdigit, word))
        for word, own in zip(words, frames, strict=True)
    ):
        return True
    return window.voice_s >= _LONG_VOICE_S and len("".join(words).encode()) < _FEWEST_BYTES_A_SECOND * window.voice_s


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))


def _with_confidence_flag(segment: Segment) -> Segment:
    is_low = (segment.confidence or 0) < _CONFIDENT
    return replace(segment, flags=(*segment.flags, "low_confidence")) if is_low else segment


def _gaps(window: Window, reason: str) -> tuple[Gap, ...]:
    return tuple(Gap(start, end, reason) for start, end in window.stretches)
