"""How well the sound and the language support a text."""

from collections.abc import Iterable
from dataclasses import replace

from tinyomni.records.request import Result
from tinyomni.records.result import Segment, UnitResult
from tinyomni.records.window import FRAME_S, Window
from tinyomni.text.lexicon import count_odd, foreign_share
from tinyomni.text.metrics import normalize
from tinyomni.transcribe.segments import LOW_CONFIDENCE

_SHORTEST_VOICE_S = 0.15
NO_SPEECH = 0.5
_A_PHRASE_S, _VOICED_SHARE, _BLIP_SHARE = 0.75, 0.3, 0.05
_LONG_SOUND, _FEWEST_WORDS = round(5 / FRAME_S), 3
_NO_SPEECH_WITHOUT_VOICE = 0.4
_WORTHLESS_ACCURACY = 0.4  # below it, more text brings more errors than it mends
_NO_LANGUAGE = "und"  # BCP 47's code for one that is not determined
_MOSTLY_ODD, _FEWEST_ODD = 1 / 3, 3


def is_hallucination(window: Window, result: Result) -> bool:
    """No list of stock phrases is kept, as any of them may really be said."""
    confidence = result.confidence or 0
    if result.error:
        return False
    # Over music or an animal's call, Whisper writes a word or a grunt, and may be sure of its repeats.
    is_grunt = len(window) >= _LONG_SOUND and len(set(normalize([result.text])[0].split())) < _FEWEST_WORDS
    is_unsure = confidence < LOW_CONFIDENCE
    if lacks_voice(window):
        is_doubted = is_unsure or result.no_speech >= _NO_SPEECH_WITHOUT_VOICE or "loop" in result.flags
        return is_doubted or (is_grunt and window.voice_s < _SHORTEST_VOICE_S)
    return result.no_speech >= max(NO_SPEECH, confidence) or (is_grunt and is_unsure and not is_mostly_voice(window))


def lacks_voice(window: Window) -> bool:
    """The detector heard none, or only a blip in a long sound, as an instrument can cause."""
    return window.voice_s < max(_SHORTEST_VOICE_S, min(_A_PHRASE_S, _BLIP_SHARE * len(window) * FRAME_S))


def is_mostly_voice(window: Window) -> bool:
    return window.voice_s >= max(_A_PHRASE_S, _VOICED_SHARE * len(window) * FRAME_S)


def support(segments: Iterable[Segment]) -> float:
    """For choosing between two texts of the same sound. Length counts only as far as the text is likely right."""
    total = 0.0
    for segment in segments:
        accuracy = (segment.confidence or 0) * (1 - foreign_share(segment.text, segment.language))
        total += (accuracy - _WORTHLESS_ACCURACY) * len(normalize([segment.text])[0])
    return total


def is_no_known_language(texts: Iterable[str], language: str | None) -> bool:
    """Whether each head, writing this language, found few of its words. Whisper's small models cannot name Basque."""
    counts = [count_odd(text, language) for text in texts]
    return sum(odd for odd, _ in counts) >= _FEWEST_ODD and all(odd >= _MOSTLY_ODD * words > 0 for odd, words in counts)


def with_unknown_language(result: UnitResult, expected: str | None) -> UnitResult:
    flags = ("other_language",) if expected else ()
    segments = (replace(each, language=_NO_LANGUAGE, flags=(*each.flags, *flags)) for each in result.segments)
    return replace(result, segments=tuple(segments))
