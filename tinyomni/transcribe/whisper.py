"""Asks Whisper for a window's text, in the language that is spoken. Told any other, it translates."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from rapidfuzz.distance import Levenshtein

from tinyomni.records.request import Request, Result, Speech, Task
from tinyomni.records.window import Window
from tinyomni.text.glossary import sound_of
from tinyomni.text.lexicon import common_words, has_lexicon, odd_share
from tinyomni.text.sentences import split_words
from tinyomni.transcribe.draft import Heard
from tinyomni.transcribe.evidence import is_hallucination
from tinyomni.transcribe.options import SpeechOptions
from tinyomni.transcribe.segments import LOW_CONFIDENCE

_SURE_SHARE, _LIKELY_SHARE = 0.95, 0.8  # of a language's probability
_LEAST_ODD = 0.25  # of a text's words; with fewer, it is in the expected language whatever Whisper calls it
_SAME_SOUND = 0.8
_CONFIDENCE_RATIO = 0.85  # Whisper knows Spanish better, so it is a little surer even when it translates


@dataclass(frozen=True)
class WhisperListener:
    options: SpeechOptions

    def __call__(self, window: Window, speech: Speech) -> Task[Heard]:
        heard = yield from self.transcribe(speech)
        if is_hallucination(window, heard.result):
            return Heard(heard.request, Result())
        return (yield from self._with_terms(heard))

    def _with_terms(self, heard: Heard) -> Task[Heard]:
        """Whisper hears the window again, told of the terms that are near its words. A long list would distract it."""
        first = heard.result
        if first.flags or not (terms := tuple(dict.fromkeys(each.term for each in self.options.spellings(first.text)))):
            return heard
        second = yield replace(heard.request, terms=terms)
        has_more = _count_terms(second.text, terms) > _count_terms(first.text, terms)
        # A prompt can also make it skip speech, or copy the prompt.
        is_same_speech = Levenshtein.normalized_similarity(sound_of(first.text), sound_of(second.text)) >= _SAME_SOUND
        if has_more and is_same_speech and not second.flags and not second.error:
            return Heard(heard.request, replace(second, no_speech=first.no_speech, languages=first.languages))
        return heard

    def probe(self, speech: Speech) -> Task[Result]:
        """Only the languages' probabilities, and that of no speech."""
        return (yield Request((speech,), 0, head="whisper"))

    def transcribe(self, speech: Speech) -> Task[Heard]:
        """In a short clip, Whisper often takes Spanish for another language. The two texts then decide."""
        request, expected = Request((speech,), self.options.max_tokens, head="whisper"), self.options.language
        first = yield request
        named = Heard(replace(request, language=first.language), first)
        if first.error or expected in (None, first.language):
            return named
        share, confidence = first.languages[0][1], first.confidence or 0
        is_other = (
            not has_lexicon(expected) or odd_share(first.text, expected) >= _LEAST_ODD or not common_words(first.text)
        )
        if is_other and share >= _SURE_SHARE and confidence >= LOW_CONFIDENCE:
            return named
        request = replace(request, language=expected)
        second = yield request
        is_credible = confidence >= LOW_CONFIDENCE or (share >= _LIKELY_SHARE and len(split_words(first.text)) > 1)
        if is_other and is_credible and confidence >= _CONFIDENCE_RATIO * (second.confidence or 0):
            return named
        return Heard(request, second)


def _count_terms(text: str, terms: Iterable[str]) -> int:
    return sum(text.count(term) for term in terms)
