"""Turns a unit into the task that gets its text."""

from tinyomni.model.hub.defaults import FUSED_LANGUAGE, SPEECH_PROMPT
from tinyomni.records.request import Request, Task
from tinyomni.records.result import UnitResult
from tinyomni.records.units import Sound, Unit
from tinyomni.records.window import Window
from tinyomni.settings import ResolvedSettings
from tinyomni.transcribe.caption import caption
from tinyomni.transcribe.speech import Transcriber, failed_transcript


def unit_task(unit: Unit, settings: ResolvedSettings) -> Task[UnitResult]:
    try:
        result = yield from _task(unit, settings)
    except Exception as error:  # a fault in handling one answer must not stop the other files
        return failed_result(unit, f"the model's answer could not be used ({type(error).__name__}: {error})")
    return result.for_unit(unit)


def failed_result(unit: Unit, error: str) -> UnitResult:
    result = failed_transcript(unit.media, error) if isinstance(unit.media, Window) else UnitResult(error=error)
    return result.for_unit(unit)


def _task(unit: Unit, settings: ResolvedSettings) -> Task[UnitResult]:
    media, prompt = unit.media, unit.prompt or settings.prompts[unit.role]
    if not isinstance(media, Window):
        assert media is not None and not isinstance(media, Sound)
        parts = media if isinstance(media, tuple) else (media,)
        return caption(Request((*parts, prompt), settings.max_caption_tokens))
    asked = unit.language or settings.language
    language = None if asked == "auto" else asked
    # A prompt of the user's own may ask for another language than the card's.
    fused_language = FUSED_LANGUAGE if prompt == SPEECH_PROMPT else language or FUSED_LANGUAGE
    transcriber = Transcriber(
        language,
        fused_language if settings.asr == "fused" else None,
        prompt,
        settings.max_speech_tokens,
        settings.word_times,
        settings.second_opinion,
    )
    return transcriber(media)
