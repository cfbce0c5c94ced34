"""Turns a unit into the task that gets its text."""

from tinyomni.model.hub.defaults import FUSED_LANGUAGE
from tinyomni.records.request import Request, Task
from tinyomni.records.result import UnitResult
from tinyomni.records.units import Sound, Unit
from tinyomni.records.window import Window
from tinyomni.settings import ResolvedSettings
from tinyomni.transcribe.caption import caption
from tinyomni.transcribe.cascade import Cascade
from tinyomni.transcribe.fused import FusedListener
from tinyomni.transcribe.options import SpeechOptions
from tinyomni.transcribe.retries import Transcriber
from tinyomni.transcribe.segments import failed_transcript
from tinyomni.transcribe.whisper import WhisperListener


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
    asked, choice = unit.language or settings.language, settings.choice
    language = None if asked == "auto" else asked
    options = SpeechOptions(
        language,
        settings.max_speech_tokens,
        settings.word_times,
        settings.mel_bins,
        choice.head.features,
        settings.terms + unit.terms,
    )
    match choice.head.name:
        case "parakeet":
            return Cascade(options)(media)
        case "whisper":
            return Transcriber(WhisperListener(options), options)(media)
        case "fused":
            return Transcriber(_fused_listener(options, prompt, settings), options)(media)


def _fused_listener(options: SpeechOptions, prompt: str, settings: ResolvedSettings) -> FusedListener:
    # A prompt of the user's own may ask for another language than the card's.
    is_usual = prompt == settings.defaults["speech_prompt"]
    language = FUSED_LANGUAGE if is_usual else options.language or FUSED_LANGUAGE
    opinion = settings.opinion_asr if settings.second_opinion else None
    cascade = Cascade(options) if opinion == "cascade" else None
    return FusedListener(WhisperListener(options), language, prompt, opinion == "whisper", cascade)
