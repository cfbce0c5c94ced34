"""Asks the fused head for a window's text. Whisper first names the language, and says whether anyone speaks."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from tinyomni.records.request import Request, Result, Speech, Task
from tinyomni.records.result import UnitResult
from tinyomni.records.window import Window
from tinyomni.transcribe.draft import Heard, text_of
from tinyomni.transcribe.evidence import NO_SPEECH, is_hallucination, is_mostly_voice, lacks_voice
from tinyomni.transcribe.whisper import WhisperListener


@dataclass(frozen=True)
class FusedListener:
    whisper: WhisperListener
    language: str  # that the prompt asks for
    prompt: str
    wants_whispers_opinion: bool = False
    other_opinion: Callable[[Window], Task[UnitResult]] | None = None

    def __call__(self, window: Window, speech: Speech) -> Task[Heard]:
        first = yield from self._ask_whisper(window, speech)
        is_ours = first.result.language == self.language
        is_doubted = is_hallucination(window, first.result)
        # Where the detector hears a voice, the fused head may make out what Whisper's cannot.
        if is_doubted and not (is_ours and is_mostly_voice(window)):
            return Heard(first.request, Result())
        if first.result.error or not is_ours:
            return first
        request = Request((speech, self.prompt), self.whisper.options.max_tokens)
        result = yield request
        result = replace(
            result, language=self.language, no_speech=first.result.no_speech, languages=first.result.languages
        )
        if is_doubted and is_hallucination(window, result):
            return Heard(request, Result())
        if self.other_opinion:
            opinion = yield from self.other_opinion(window)
            return Heard(request, result, text_of(opinion))
        return Heard(request, result, first.result.text if self.wants_whispers_opinion else None)

    def _ask_whisper(self, window: Window, speech: Speech) -> Task[Heard]:
        """It writes no text where its first step settles both questions."""
        if not self.wants_whispers_opinion and not lacks_voice(window):
            probe = yield from self.whisper.probe(speech)
            if probe.language == self.language and probe.no_speech < NO_SPEECH:
                return Heard(Request((speech,), 0, head="whisper"), probe)
        return (yield from self.whisper.transcribe(speech))
