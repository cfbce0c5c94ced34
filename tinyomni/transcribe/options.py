"""What every speech head is told about a window."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tinyomni.media.audio.mel import MELS
from tinyomni.records.request import Features, Speech, Spelling
from tinyomni.records.window import Window
from tinyomni.text.glossary import Glossary
from tinyomni.text.sentences import split_words


@dataclass(frozen=True)
class SpeechOptions:
    language: str | None  # the one expected; None to detect it
    max_tokens: int
    word_times: bool
    mel_bins: Mapping[Features, int]
    given_features: Features = "whisper"  # the kind of mel that a window comes with
    glossary: Glossary = field(default_factory=Glossary)

    def spellings(self, text: str) -> list[Spelling]:
        return self.glossary.spellings(split_words(text), self.language) if self.glossary and text else []

    def speech(self, window: Window, features: Features) -> Speech:
        if window.mel is not None and features == self.given_features:
            return Speech(window.mel, is_reused=True)
        return Speech(MELS[features](window.samples, self.mel_bins[features]), is_reused=True)
