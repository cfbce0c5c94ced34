"""A window to timed sentences through a head that writes freely, and so may loop, stop early or skip a sentence."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tinyomni.records.request import Request, Result, Speech, Task
from tinyomni.records.result import Segment, UnitResult
from tinyomni.records.window import FRAME_S, SURE_VOICE, Window
from tinyomni.text.languages import relatives
from tinyomni.text.metrics import align_transcripts, normalize
from tinyomni.text.sentences import sentence_ends, split_words
from tinyomni.transcribe.draft import Draft, Heard, text_of
from tinyomni.transcribe.evidence import NO_SPEECH, is_mostly_voice, lacks_voice, support
from tinyomni.transcribe.options import SpeechOptions
from tinyomni.transcribe.segments import LONGEST_S, LOW_CONFIDENCE, failed_transcript, gaps_over, make_segments
from tinyomni.transcribe.timing import place_words, utterances

_SHORTEST_TO_SPLIT = round(3 / FRAME_S)
_SPLITS_FOR_MORE_TEXT = 2
_LONG_VOICE_S, _FEWEST_BYTES_A_SECOND = 3.0, 5  # ordinary speech has 15
_FEWEST_TOKENS_A_SECOND = 3.5  # ordinary speech has 4 to 6
_LONGEST_WORD_S, _DIGIT_S = 1.8, 0.6
_RIVAL_LANGUAGE, _RELATED_RIVAL = 0.03, 0.1  # clear speech in one language mostly gives under 0.01
_NEIGHBOURS = 2  # words on each side, beyond its own length, in which a recovered utterance may already stand


@dataclass(frozen=True)
class Transcriber:
    listen: Callable[[Window, Speech], Task[Heard]]
    options: SpeechOptions

    def __call__(self, window: Window, splits: int = 0, speech: Speech | None = None) -> Task[UnitResult]:
        speech = speech or self.options.speech(window, "whisper")
        request, result, opinion = yield from self.listen(window, speech)
        can_split = len(window) >= _SHORTEST_TO_SPLIT
        if "loop" in result.flags and not can_split:
            retried = yield replace(request, no_repeats=True)
            result = result if retried.flags or retried.error else replace(retried, language=result.language)
        if result.error:
            return failed_transcript(window, result.error)
        if result.flags and can_split:
            return (yield from self._in_halves(window, splits))

        if _stopped_early(window, result):
            retried = yield replace(request, min_tokens=round(_FEWEST_TOKENS_A_SECOND * window.voice_s))
            if not retried.flags and (retried.confidence or 0) >= LOW_CONFIDENCE:
                result = replace(result, text=retried.text, confidence=retried.confidence, logprobs=retried.logprobs)

        frames, is_aligned = yield from self._place(window, speech, result)
        draft = Draft.of(window, request.head, result, frames)
        is_sparse = _is_sparse(draft)
        draft = self._flagged(draft, result, is_sparse)
        whole = self._finish([draft], opinion) if draft.words else _without_text(window, is_sparse)
        wants_more = is_sparse and splits < _SPLITS_FOR_MORE_TEXT
        if can_split and (wants_more or _may_be_mixed(window, result, self.options.language)):
            halves = yield from self._in_halves(window, splits)
            is_mixed = len({segment.language for segment in _confident(halves)}) > 1
            if is_mixed or (is_sparse and support(halves.segments) > support(whole.segments)):
                return halves
        if is_aligned and splits < _SPLITS_FOR_MORE_TEXT:
            return (yield from self._with_skipped_utterances(draft, opinion))
        return whole

    def _in_halves(self, window: Window, splits: int) -> Task[UnitResult]:
        first, second = window.halves()
        return (yield from self(first, splits + 1)) + (yield from self(second, splits + 1))

    def _with_skipped_utterances(self, draft: Draft, opinion: str | None) -> Task[UnitResult]:
        """Each utterance on which no word fell is heard again, alone. A sentence around it is cut in two."""
        recovered, parts, reached = UnitResult(), [], 0
        for start, end in utterances(draft.window, draft.frames):
            start = max(start, reached)
            alone = yield from self(draft.window.part(start, end), _SPLITS_FOR_MORE_TEXT)
            if (_confident(alone) or alone.gaps) and not _repeats_neighbours(text_of(alone), draft, start):
                recovered += alone
                parts.append(draft.part(reached, start))
                reached = end
        parts.append(draft.part(reached, len(draft.window)))
        return self._finish(parts, opinion) + recovered

    def _place(self, window: Window, speech: Speech, result: Result) -> Task[tuple[list[np.ndarray], bool]]:
        if not (words := split_words(result.text)):
            return [], False
        is_compact = window.times[-1] - window.times[0] <= LONGEST_S and len(utterances(window)) < 2
        if is_compact and len(sentence_ends(words)) == 1 and not self.options.word_times:
            return place_words(window, words, None), False  # only the outer times are used
        aligned = yield Request((speech,), 0, result.language, head="whisper", align=tuple(words))
        return place_words(window, words, aligned.alignment), aligned.alignment is not None

    def _flagged(self, draft: Draft, result: Result, is_sparse: bool) -> Draft:
        notes = {
            "sparse_text": is_sparse,
            "other_language": self.options.language not in (None, result.language),
            "maybe_no_speech": result.no_speech >= NO_SPEECH or lacks_voice(draft.window),
        }
        return replace(draft, flags=(*draft.flags, *(flag for flag, holds in notes.items() if holds)))

    def _finish(self, drafts: list[Draft], opinion: str | None) -> UnitResult:
        segments = [segment for draft in drafts for segment in make_segments(draft, self.options.word_times)]
        if opinion is not None:
            opinions = align_transcripts([segment.text for segment in segments], opinion)
            segments = [replace(each, second_opinion=other) for each, other in zip(segments, opinions, strict=True)]
        return UnitResult(tuple(segments))


def _without_text(window: Window, is_sparse: bool) -> UnitResult:
    return UnitResult(gaps=gaps_over(window, "unintelligible") if is_sparse else ())


def _confident(result: UnitResult) -> list[Segment]:
    return [segment for segment in result.segments if "low_confidence" not in segment.flags]


def _may_be_mixed(window: Window, result: Result, expected: str | None) -> bool:
    """Whisper keeps to one language in a window, and translates or drops a sentence in another."""
    related = relatives(result.language or "")
    # A half has less to go by, and could fall back from Catalan into the Spanish that is expected.
    related_rival = _RELATED_RIVAL if result.language == expected else math.inf
    has_rival = any(
        share >= (related_rival if language in related else _RIVAL_LANGUAGE)
        for language, share in result.languages
        if language != result.language
    )
    return has_rival and window.voice_s >= _LONG_VOICE_S and window.has_inner_pause


def _stopped_early(window: Window, result: Result) -> bool:
    """One unlucky token can make Whisper end its text at once, and halving the window would cut a word."""
    return bool(result.text) and _is_little_text(window, result.text) and (result.confidence or 0) < LOW_CONFIDENCE


def _is_little_text(window: Window, text: str) -> bool:
    return window.voice_s >= _LONG_VOICE_S and len(text.encode()) < _FEWEST_BYTES_A_SECOND * window.voice_s


def _is_sparse(draft: Draft) -> bool:
    """Whether speech seems to be left out: there is little text, or one word has had to take in a lot of voice."""
    window = draft.window
    if not draft.words and is_mostly_voice(window):
        return True
    voiced = window.voice >= SURE_VOICE
    if any(
        voiced[own].sum() * FRAME_S > _LONGEST_WORD_S + _DIGIT_S * sum(map(str.isdigit, word))
        for word, own in zip(draft.words, draft.frames, strict=True)
    ):
        return True
    return _is_little_text(window, draft.text)


def _repeats_neighbours(text: str, draft: Draft, frame: int) -> bool:
    """Alignment may have put the utterance's own words beside it."""
    place, reach = draft.word_at(frame), len(split_words(text)) + _NEIGHBOURS
    own, around = normalize([text, "".join(draft.words[max(0, place - reach) : place + reach])])
    return bool(own) and f" {own} " in f" {around} "
