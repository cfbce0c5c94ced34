"""The options that decide a file's text. Flags, YAML, stored settings and staleness all derive from these fields."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, InstanceOf

from tinyomni.catalog.terms import read_glossary
from tinyomni.errors import UsageError
from tinyomni.model.hub import defaults
from tinyomni.model.hub.checkpoint import Checkpoint
from tinyomni.model.hub.choice import ModelChoice, choose_model
from tinyomni.model.hub.defaults import Asr, Precision, for_case
from tinyomni.model.hub.speech_heads import FIRST_HEADS
from tinyomni.options import Location, Options, Pixels, StorageOptions, markers, option
from tinyomni.records.request import Features
from tinyomni.records.units import DecodeSettings, Role
from tinyomni.storage.locations import resolve
from tinyomni.text.glossary import Glossary
from tinyomni.text.languages import language_code

type Stored = Mapping[str, Any]  # settings as an output keeps them, by option name


class Affects:
    """The kinds of text that a setting decides. Every setting must have one, if only with no roles."""

    def __init__(self, *roles: Role, when: Callable[[Stored], Any] = lambda _: True, unless_row_has: str = "") -> None:
        """`unless_row_has` is the column that overrides the setting for one row."""
        self.roles, self.when, self.unless_row_has = roles, when, unless_row_has


@dataclass(frozen=True)
class StoredAs:
    """What is stored in place of the option's own value."""

    value: Callable[[ResolvedSettings], Any]


SPEECH, CAPTIONS = Affects("speech"), Affects("page", "scene")
_FUSED_SPEECH = Affects("speech", when=lambda stored: FIRST_HEADS[stored["asr"]].uses_backbone)
_SCENES_WITH_SOUND = Affects("scene", when=lambda stored: stored.get("av_captions"))
_Prompt = Annotated[str, Field(pattern=r"\S", max_length=4000)]
_Language = Annotated[str, BeforeValidator(lambda value: "no" if value is False else value)]  # YAML's `no`


class Settings(Options):
    """A default that is a table depends on the case, such as the model's family. `resolve` picks the value."""

    model: Annotated[Location, CAPTIONS, _FUSED_SPEECH, StoredAs(lambda s: s.choice.backbone.revision)] = option(
        defaults.MODEL, "tinyomni-es, lite, a hub id or a folder.", "Model"
    )
    whisper: Annotated[Location, SPEECH, _SCENES_WITH_SOUND, StoredAs(lambda s: s.choice.whisper.revision)] = option(
        defaults.WHISPER,
        "The Whisper checkpoint.",
        "Model",
        "the projector's; whisper-small; for a cascade outside lite, turbo",
    )
    parakeet: Annotated[Location, SPEECH, StoredAs(lambda s: s.choice.parakeet and s.choice.parakeet.revision)] = (
        option(defaults.PARAKEET, "The cascade's first head.", "Model")
    )
    asr: Annotated[Asr, SPEECH] = option(defaults.ASR, "What transcribes.", "Model")
    # A cluster may mix bf16 and fp32, so the two count as one.
    precision: Annotated[
        Precision, SPEECH, CAPTIONS, StoredAs(lambda s: "int8" if s.precision == "int8" else "not int8")
    ] = option("auto", "int8 needs an x86 CPU.", "Model")
    trust_remote_code: Annotated[bool, Affects()] = option(False, "Run the model's audio_projector.py.", "Model")

    language: Annotated[_Language, Affects("speech", unless_row_has="expected_language")] = option(
        "es", "The language expected, or auto.", "Speech"
    )
    window_s: Annotated[float, SPEECH, _SCENES_WITH_SOUND] = option(
        defaults.WINDOW_S, "The longest window.", "Speech", ge=2, le=30
    )
    word_times: Annotated[bool, SPEECH] = option(False, "Time every word.", "Speech")
    second_opinion: Annotated[bool, SPEECH] = option(
        False, "Store another head's text beside the fused model's.", "Speech"
    )
    opinion_asr: Annotated[Literal["whisper", "cascade"], Affects("speech", when=lambda s: s.get("second_opinion"))] = (
        option("whisper", "What gives the second opinion.", "Speech")
    )
    # Rows record their own glossary, and a change in it stops no run: see plan/terms.py.
    glossary: Annotated[Location | None, Affects()] = option(
        None, "Names and terms to spell rightly, one a line.", "Speech", metavar="FILE"
    )
    thin_padding: Annotated[bool, SPEECH] = option(
        defaults.THIN_PADDING, "Whisper's head: faster on short clips; a few words change.", "Speech"
    )
    speech_prompt: Annotated[_Prompt, SPEECH] = option(
        defaults.SPEECH_PROMPT, "What the fused model is asked.", "Speech", "the card's"
    )
    max_speech_tokens: Annotated[int, SPEECH] = option(
        defaults.SPEECH_TOKENS, "For each window.", "Speech", ge=1, le=440
    )

    image_prompt: Annotated[_Prompt, Affects("page", unless_row_has="prompt")] = option(
        defaults.IMAGE_PROMPT, "What is asked of an image.", "Pictures", "the model's"
    )
    video_prompt: Annotated[_Prompt, Affects("scene", unless_row_has="prompt")] = option(
        defaults.VIDEO_PROMPT, "What is asked of a scene.", "Pictures", "the model's"
    )
    av_captions: Annotated[bool, Affects("scene")] = option(
        False, "Let the fused model hear a scene as well.", "Pictures"
    )
    max_caption_tokens: Annotated[int, CAPTIONS] = option(200, "For each image or scene.", "Pictures", ge=1, le=2048)
    max_pixels: Annotated[Pixels, Affects("page")] = option(
        defaults.MAX_PIXELS, "Images are scaled down to this many pixels.", "Pictures"
    )
    frame_pixels: Annotated[Pixels, Affects("scene")] = option(
        defaults.FRAME_PIXELS, "The same for a video frame.", "Pictures"
    )
    scene_frames: Annotated[int, Affects("scene")] = option(
        defaults.SCENE_FRAMES, "The most frames for a scene.", "Pictures", ge=1, le=32
    )

    storage_options: Annotated[StorageOptions, Affects()] = Field({})

    def resolve(self, pinned: Sequence[Checkpoint] = (), kept_defaults: Stored | None = None) -> ResolvedSettings:
        """Finds the models, and fills in what was not given. An output's own defaults come before today's."""
        usual = _defaults(kept_defaults or {})
        given = {name: getattr(self, name) for name in self.model_fields_set & Settings.model_fields.keys()}
        values = usual | given
        choice = choose_model(
            _located(values["model"]),
            whisper=_located(values["whisper"]),
            asr=values["asr"],
            parakeet=_located(values["parakeet"]),
            opinion_asr=values["opinion_asr"] if values["second_opinion"] else None,
            trust_remote_code=self.trust_remote_code,
            pinned=pinned,
        )
        values |= _values_for(choice, values)
        terms = read_glossary(self.glossary) if self.glossary else Glossary()
        customized = frozenset(name for name, value in given.items() if value != usual.get(name))
        resolved = ResolvedSettings(
            **values, choice=choice, mel_bins=choice.mel_bins, terms=terms, defaults=usual, customized=customized
        )
        _require_compatible(resolved, self)
        return resolved


class ResolvedSettings(Settings):
    choice: InstanceOf[ModelChoice]
    mel_bins: dict[Features, int]
    terms: InstanceOf[Glossary]
    defaults: dict[str, Any]  # for the output to keep
    customized: frozenset[str]  # the settings that were given another value than their default

    @property
    def prompts(self) -> dict[Role, str]:
        return {"speech": self.speech_prompt, "page": self.image_prompt, "scene": self.video_prompt}

    def decoding(self) -> DecodeSettings:
        return DecodeSettings(
            self.window_s,
            self.mel_bins[self.choice.head.features],
            self.choice.backbone.geometry(self.max_pixels),
            self.choice.backbone.geometry(self.frame_pixels),
            self.scene_frames,
            self.av_captions,
            self.storage_options,
            features=self.choice.head.features,
        )

    def stored(self) -> dict[str, Any]:
        stored = {}
        for name in EFFECTS:
            forms = markers(Settings.model_fields[name], StoredAs)
            stored[name] = forms[0].value(self) if forms else getattr(self, name)
        return stored

    def require_languages(self, codes: Iterable[str | None]) -> None:
        known = self.choice.whisper.settings("generation_config.json").get("lang_to_id")
        if not known:
            raise UsageError(
                f"{self.choice.whisper.name} lists no languages. Give --whisper a multilingual checkpoint."
            )
        for code in sorted(filter(None, {*codes, self.language})):
            if code != "auto" and f"<|{code}|>" not in known:
                where = "--language" if code == self.language else "the manifest's language column"
                raise UsageError(f"Whisper knows no language {code!r}. Give {where} a code such as es, or auto.")


def effects_of(settings: type[Settings]) -> dict[str, list[Affects]]:
    """For each setting that decides some text."""
    effects = {name: markers(field, Affects) for name, field in settings.model_fields.items()}
    if unmarked := [name for name, own in effects.items() if not own]:
        raise TypeError(f"The setting {unmarked[0]} does not say which text it affects.")
    return {name: own for name, own in effects.items() if any(effect.roles for effect in own)}


EFFECTS = effects_of(Settings)


def _defaults(kept: Stored) -> dict[str, Any]:
    """Today's serve only for the options, and the cases, that are newer than the output."""
    merged = {}
    for name in EFFECTS:
        today = Settings.model_fields[name].default
        old = kept.get(name, today)
        merged[name] = today | old if isinstance(today, dict) and isinstance(old, dict) else old
    return merged


def _located[T](name: T) -> T | str:
    is_folder = isinstance(name, str) and name not in defaults.ALIASES and Path(name).expanduser().is_dir()
    return resolve(str(name)) if is_folder else name


def _values_for(choice: ModelChoice, values: Stored) -> dict[str, Any]:
    """The settings that depend on the model."""
    family, projector = choice.backbone.family, choice.projector
    window_s, tokens = values["window_s"], values["max_speech_tokens"]
    if projector and isinstance(window_s, dict):  # it loses words in longer speech than it was trained on
        window_s = projector.window_s
    window_s, is_thin = for_case(window_s, choice.asr), for_case(values["thin_padding"], choice.asr)
    if isinstance(tokens, dict):
        tokens = max(tokens["at least"], math.ceil(tokens["a second"] * window_s))
    return {
        "whisper": choice.whisper.name,
        "asr": choice.asr,
        "language": language_code(values["language"]) or values["language"],
        "window_s": window_s,
        "thin_padding": projector.thin_padding if projector else is_thin and not choice.head.uses_backbone,
        "max_speech_tokens": tokens,
        "image_prompt": for_case(values["image_prompt"], family),
        "video_prompt": for_case(values["video_prompt"], "with sound" if values["av_captions"] else family),
        "scene_frames": for_case(values["scene_frames"], family),
    }


def _require_compatible(settings: ResolvedSettings, asked: Settings) -> None:
    is_fused, has_own_prompt = settings.choice.head.uses_backbone, "speech_prompt" in settings.customized
    if is_fused and settings.language not in (defaults.FUSED_LANGUAGE, "auto") and not has_own_prompt:
        raise UsageError(f"The fused model hears Spanish only. For --language {asked.language}, use --asr whisper.")
    if has_own_prompt and not is_fused:
        raise UsageError("Only a fused model takes a --speech-prompt. Leave it out, or use one.")
    if "thin_padding" in asked.model_fields_set and asked.thin_padding and not settings.thin_padding:
        raise UsageError("This projector was not trained with --thin-padding. Leave it out, or use --asr whisper.")
    if settings.second_opinion and not is_fused:
        raise UsageError("--second-opinion adds another head's text to a fused model's. Leave it out, or use one.")
    if settings.glossary and not settings.choice.head.takes_glossary:
        raise UsageError("The fused head takes no --glossary. Leave it out, or use --asr cascade.")
    if settings.av_captions and not is_fused:
        raise UsageError("--av-captions needs a fused model, which hears as it sees. Leave it out, or use one.")
