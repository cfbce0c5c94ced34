"""Parakeet hears every window. A doubtful stretch is heard again by itself, and then by Whisper if doubt remains."""

from dataclasses import dataclass, replace

from tinyomni.model.hub.speech_heads import PARAKEET_HEAD
from tinyomni.records.request import Request, Result, Speech, Task
from tinyomni.records.result import UnitResult
from tinyomni.records.window import FRAME_S, Window
from tinyomni.text.lexicon import has_lexicon, odd_share
from tinyomni.transcribe.doubt import (
    has_unwritten_voice,
    is_clear_sentence,
    is_unreliable,
    may_be_another_language,
    may_have_drifted,
    skipped_utterances,
    stretches,
)
from tinyomni.transcribe.draft import Draft, text_of
from tinyomni.transcribe.evidence import (
    is_mostly_voice,
    is_no_known_language,
    lacks_voice,
    support,
    with_unknown_language,
)
from tinyomni.transcribe.options import SpeechOptions
from tinyomni.transcribe.retries import Transcriber
from tinyomni.transcribe.segments import failed_transcript, make_segments
from tinyomni.transcribe.timing import place_by_tokens
from tinyomni.transcribe.whisper import WhisperListener

_USUAL_LANGUAGE = "es"  # tried first where none is expected
_RETRIES = 2
_LONGEST_RETRY, _SHORTEST_HALVED = round(16 / FRAME_S), round(8 / FRAME_S)
_LEXICON_WEIGHT = 10  # on the probability of a language in which the draft has no odd words
_CLEAN_ODD_SHARE = 0.15
_SURELY_ENGLISH = 0.8


class _ModelError(Exception):
    pass


@dataclass(frozen=True)
class Cascade:
    options: SpeechOptions

    @property
    def language(self) -> str:
        return self.options.language or _USUAL_LANGUAGE

    def __call__(self, window: Window) -> Task[UnitResult]:
        if self.language not in (PARAKEET_HEAD.languages or ()):
            return (yield from self._whisper(window)) + _sent_on(window)
        try:
            parts = yield from self._drafts(window, _RETRIES)
        except _ModelError as error:
            return failed_transcript(window, str(error))
        found = UnitResult()
        for draft in (draft for draft, is_doubtful in parts if is_doubtful):
            found += (yield from self._settle(draft)) + _sent_on(draft.window)
        # Beside speech in another language, a stretch that reads well may be a translation.
        is_mixed = any(segment.language != self.language for segment in found.segments)
        for draft in (draft for draft, is_doubtful in parts if not is_doubtful):
            if is_mixed and draft.words:
                found += (yield from self._settle(draft)) + _sent_on(draft.window)
            else:
                found += self._kept(draft, self.language)
        return found

    def _drafts(self, window: Window, retries: int) -> Task[list[tuple[Draft, bool]]]:
        """Parakeet's text in stretches, each with whether it is still doubtful."""
        spellings = self.options.spellings if self.options.glossary else None
        result = yield Request((self.options.speech(window, "parakeet"),), 0, head="parakeet", spellings=spellings)
        if result.error:
            raise _ModelError(result.error)
        draft = Draft.of(window, "parakeet", result, place_by_tokens(window, result))
        if retries == _RETRIES and may_be_another_language(draft, self.language):
            return [(draft, True)]
        found = []
        for stretch, is_doubtful in stretches(draft, self.language):
            parts = _parts_to_retry(stretch, len(window), self.language) if is_doubtful and retries else []
            for part in parts:
                found += yield from self._drafts(part, retries - 1)
            if not parts:
                found += [(stretch, True)] if is_doubtful else (yield from self._with_skipped_utterances(stretch))
        return found

    def _with_skipped_utterances(self, draft: Draft) -> Task[list[tuple[Draft, bool]]]:
        """Among long sentences Parakeet may pass over a short one, which it writes when it hears it alone."""
        found, reached = [], 0
        for start, end in skipped_utterances(draft):
            alone = yield from self._drafts(draft.window.part(max(start, reached), end), retries=0)
            if all(own.words and not is_doubtful for own, is_doubtful in alone):
                found += [(draft.part(reached, max(start, reached)), False), *alone]
                reached = end
        found.append((draft.part(reached, len(draft.window)), False))
        return [(own, is_doubtful) for own, is_doubtful in found if own.words]

    def _settle(self, draft: Draft) -> Task[UnitResult]:
        """Whisper names the language, and writes its own text unless that removes the doubt."""
        window = draft.window
        speech = self.options.speech(window, "whisper")
        probe = yield from WhisperListener(self.options).probe(speech)
        if probe.error:
            return failed_transcript(window, probe.error)
        language = _likeliest(probe, draft)
        if language in (PARAKEET_HEAD.languages or ()) and not is_unreliable(draft, language):
            return self._kept(draft, language)
        theirs = yield from self._whisper(window, speech)
        return self._better(draft, theirs)

    def _better(self, draft: Draft, theirs: UnitResult) -> UnitResult:
        languages = {segment.language for segment in theirs.segments} or {self.language}
        (language, *others) = languages
        if theirs.error or others or not draft.words or language not in (PARAKEET_HEAD.languages or ()):
            return theirs
        ours = self._kept(draft, language)
        if not theirs.segments:
            has_evidence = is_mostly_voice(draft.window) or is_clear_sentence(draft, language)
            return ours if has_evidence and support(ours.segments) > 0 else theirs
        better = max(ours, theirs, key=lambda result: support(result.segments))
        if language == self.language and is_no_known_language([draft.text, text_of(theirs)], language):
            return with_unknown_language(better, self.options.language)
        return better

    def _whisper(self, window: Window, speech: Speech | None = None) -> Task[UnitResult]:
        return Transcriber(WhisperListener(self.options), self.options)(window, speech=speech)

    def _kept(self, draft: Draft, language: str | None) -> UnitResult:
        notes = {
            "sparse_text": has_unwritten_voice(draft),
            "other_language": self.options.language not in (None, language),
            "maybe_no_speech": lacks_voice(draft.window),
        }
        flags = tuple(flag for flag, holds in notes.items() if holds)
        return UnitResult(make_segments(replace(draft, language=language, flags=flags), self.options.word_times))


def _parts_to_retry(stretch: Draft, heard_frames: int, language: str) -> list[Window]:
    """Parakeet drifts or skips in one context and seldom in the next, and a retry costs a tenth of Whisper's turn."""
    window = stretch.window
    if lacks_voice(window) or not may_have_drifted(stretch, language):
        return []
    if len(window) > _LONGEST_RETRY or (len(window) == heard_frames and len(window) >= _SHORTEST_HALVED):
        return list(window.halves())
    return [window] if len(window) < heard_frames else []


def _likeliest(probe: Result, draft: Draft) -> str | None:
    """By the sound and the draft's words. English words prove nothing, as Parakeet drifts into them."""

    def weighted(pair: tuple[str, float]) -> float:
        language, share = pair
        fits = language != "en" and has_lexicon(language) and odd_share(draft.text, language) <= _CLEAN_ODD_SHARE
        return share * (_LEXICON_WEIGHT if fits and language != _USUAL_LANGUAGE else 1)

    language, share = max(probe.languages, key=weighted)
    return None if language == "en" and share < _SURELY_ENGLISH else language


def _sent_on(window: Window) -> UnitResult:
    return UnitResult(sent_on_s=len(window) * FRAME_S)
