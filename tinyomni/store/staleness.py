"""Which of a row's text a change of settings puts out of date."""

from collections.abc import Mapping
from typing import Any

from tinyomni.media.units import Role

_HEARING = {"whisper", "window_s"}
_CAPTIONING = {"model", "precision", "max_caption_tokens"}
_DEPENDS_ON: dict[Role, set[str]] = {
    "speech": _HEARING
    | {"asr", "precision", "language", "thin_padding", "speech_prompt", "max_speech_tokens"}
    | {"word_times", "second_opinion"},
    "page": _CAPTIONING | {"image_prompt", "max_pixels"},
    "scene": _CAPTIONING | {"video_prompt", "frame_pixels", "scene_frames", "av_captions"},
}


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> set[str]:
    """A setting that is newer than the rows counts as having been off."""
    return {name for name in new if (old.get(name) or None) != (new[name] or None)}


def roles_of(kind: str | None, has_duration: bool, has_sound: bool) -> tuple[Role, ...]:
    if kind == "image":
        return ("scene",) if has_duration else ("page",)
    return ("speech",) if kind == "audio" else ("speech", "scene") if has_sound else ("scene",)


def dependencies(role: Role, settings: Mapping[str, Any], has_own_prompt: bool, has_own_language: bool) -> set[str]:
    names = set(_DEPENDS_ON[role])
    if role == "speech" and settings.get("asr") == "fused":
        names.add("model")
    if role == "scene" and settings.get("av_captions"):
        names |= _HEARING
    if has_own_prompt:
        names -= {"image_prompt", "video_prompt"}
    return names - {"language"} if has_own_language else names
