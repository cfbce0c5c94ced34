"""Everything that decides a file's text: the model, how media is cut, and what the model is asked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tinyomni.config import JobConfig, ModelConfig
from tinyomni.errors import UsageError
from tinyomni.languages import language_code
from tinyomni.locations import resolve
from tinyomni.media.units import DecodeSettings, Sound, Unit
from tinyomni.model.checkpoint import Checkpoint
from tinyomni.model.choice import ModelChoice, choose_model
from tinyomni.model.defaults import (
    ALIASES,
    AV_PROMPT,
    CAPTION_DEFAULTS,
    FUSED_LANGUAGE,
    SPEECH_PROMPT,
    Precision,
)
from tinyomni.request import Request, Task
from tinyomni.text.captions import Caption, caption
from tinyomni.text.speech import Transcriber, Transcript
from tinyomni.window import Window

_MIN_SPEECH_TOKENS = 128  # the model card's limit
_SPEECH_TOKENS_PER_S = 12  # about twice what fast Spanish needs


@dataclass(frozen=True)
class Recipe:
    choice: ModelChoice
    precision: Precision
    decode: DecodeSettings
    language: str | None  # None: detect it
    prompts: dict[str, str]  # by a unit's role
    max_speech_tokens: int
    max_caption_tokens: int
    thin_padding: bool
    word_times: bool
    second_opinion: bool

    @classmethod
    def of(cls, config: JobConfig, pinned: Sequence[Checkpoint] = ()) -> Recipe:
        return cls.for_model(config, model_of(config, pinned))

    @classmethod
    def for_model(cls, config: JobConfig, choice: ModelChoice) -> Recipe:
        defaults = CAPTION_DEFAULTS[choice.backbone.family]
        window_s = config.window_s or choice.window_s
        decode = DecodeSettings(
            window_s,
            choice.whisper.settings()["num_mel_bins"],
            choice.backbone.geometry(config.max_pixels),
            choice.backbone.geometry(config.frame_pixels),
            config.scene_frames or defaults.scene_frames,
            config.av_captions,
            config.storage_options,
        )
        prompts = {
            "speech": config.speech_prompt,
            "page": config.image_prompt or defaults.image_prompt,
            "scene": config.video_prompt or (AV_PROMPT if config.av_captions else defaults.video_prompt),
        }
        speech_tokens = config.max_speech_tokens or max(_MIN_SPEECH_TOKENS, math.ceil(_SPEECH_TOKENS_PER_S * window_s))
        language = _language(config, choice)
        is_thin = own.thin_padding if (own := choice.projector) else config.thin_padding and choice.asr != "fused"
        if config.thin_padding and not is_thin:
            raise UsageError("This projector was not trained with --thin-padding. Leave it out, or use --asr whisper.")
        if config.second_opinion and choice.asr != "fused":
            raise UsageError("--second-opinion adds Whisper's text to a fused model's. Leave it out, or use one.")
        if config.av_captions and choice.asr != "fused":
            raise UsageError("--av-captions needs a fused model, which hears as it sees. Leave it out, or use one.")
        limits = (speech_tokens, config.max_caption_tokens)
        switches = (is_thin, config.word_times, config.second_opinion)
        return cls(choice, config.precision, decode, language, prompts, *limits, *switches)

    def task(self, unit: Unit) -> Task[Transcript | Caption]:
        media, prompt = unit.media, unit.prompt or self.prompts[unit.role]
        if not isinstance(media, Window):
            assert media is not None and not isinstance(media, Sound)
            return caption(
                Request((*(media if isinstance(media, tuple) else [media]), prompt), self.max_caption_tokens)
            )
        language = self.language if unit.language is None else None if unit.language == "auto" else unit.language
        # A prompt of the user's own may ask for another language than the card's.
        fused_language = FUSED_LANGUAGE if prompt == SPEECH_PROMPT else language or FUSED_LANGUAGE
        asked_in = fused_language if self.choice.asr == "fused" else None
        transcribe = Transcriber(
            language, asked_in, prompt, self.max_speech_tokens, self.word_times, self.second_opinion
        )
        return transcribe(media)

    def require_languages(self, codes: set[str | None]) -> None:
        known = self.choice.whisper.settings("generation_config.json").get("lang_to_id")
        if not known:
            raise UsageError(
                f"{self.choice.whisper.name} lists no languages. Give --whisper a multilingual checkpoint."
            )
        for code in sorted(filter(None, codes | {self.language})):
            if code != "auto" and f"<|{code}|>" not in known:
                where = "--language" if code == self.language else "the manifest's language column"
                raise UsageError(f"Whisper knows no language {code!r}. Give {where} a code such as es, or auto.")

    def settings(self) -> dict[str, Any]:
        """What is stored with the results, by option name."""
        return {
            "model": self.choice.backbone.revision,
            "whisper": self.choice.whisper.revision,
            "asr": self.choice.asr,
            "precision": "int8" if self.precision == "int8" else "not int8",  # a cluster may mix bf16 and fp32
            "language": self.language or "auto",
            "window_s": self.decode.window_s,
            "word_times": self.word_times,
            "second_opinion": self.second_opinion,
            "av_captions": self.decode.av_captions,
            "thin_padding": self.thin_padding,
            "speech_prompt": self.prompts["speech"],
            "image_prompt": self.prompts["page"],
            "video_prompt": self.prompts["scene"],
            "max_speech_tokens": self.max_speech_tokens,
            "max_caption_tokens": self.max_caption_tokens,
            "max_pixels": self.decode.picture.max_pixels,
            "frame_pixels": self.decode.frame.max_pixels,
            "scene_frames": self.decode.scene_frames,
        }


def model_of(config: ModelConfig, pinned: Sequence[Checkpoint] = ()) -> ModelChoice:
    def located(name: str) -> str:
        return resolve(name) if name not in ALIASES and Path(name).expanduser().is_dir() else name

    model, whisper = located(config.model), config.whisper and located(config.whisper)
    return choose_model(
        model, whisper=whisper, asr=config.asr, trust_remote_code=config.trust_remote_code, pinned=pinned
    )


def _language(config: JobConfig, choice: ModelChoice) -> str | None:
    language, has_own_prompt = language_code(config.language) or config.language, config.speech_prompt != SPEECH_PROMPT
    if choice.asr == "fused" and language not in (FUSED_LANGUAGE, "auto") and not has_own_prompt:
        raise UsageError(f"The fused model hears Spanish only. For --language {config.language}, use --asr whisper.")
    if choice.asr == "whisper" and has_own_prompt:
        raise UsageError("Whisper's head takes no --speech-prompt. Leave it out, or use a fused model.")
    return None if language == "auto" else language
