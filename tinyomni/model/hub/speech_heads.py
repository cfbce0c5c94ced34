"""What each speech head can do. The rest of the code asks these descriptions, and not which head it has."""

from dataclasses import dataclass

from tinyomni.model.hub.defaults import Asr
from tinyomni.records.request import Features, HeadName


@dataclass(frozen=True)
class SpeechHead:
    name: HeadName
    features: Features
    languages: frozenset[str] | None = None  # None: all that Whisper names
    uses_backbone: bool = False  # so it takes a prompt, can hear a scene, and changes with --model
    takes_glossary: bool = False


FUSED_HEAD = SpeechHead("fused", "whisper", frozenset(["es"]), uses_backbone=True)
WHISPER_HEAD = SpeechHead("whisper", "whisper", takes_glossary=True)
PARAKEET_HEAD = SpeechHead(
    "parakeet",
    "parakeet",
    frozenset("bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk".split()),
    takes_glossary=True,
)
# Whisper stands behind each of them: only it can name a language, and it writes the ones that they lack.
FIRST_HEADS: dict[Asr, SpeechHead] = {"fused": FUSED_HEAD, "whisper": WHISPER_HEAD, "cascade": PARAKEET_HEAD}
