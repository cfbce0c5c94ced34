"""What output format 1 left unsaid. These are facts about stored data, and never change."""

from collections.abc import Mapping
from typing import Any

DEFAULTS = {
    "model": "tinyomni-es",
    "whisper": {"fused": "openai/whisper-small", "whisper": "openai/whisper-small"},
    "asr": {"with a projector": "fused", "without": "whisper"},
    "precision": "auto",
    "language": "es",
    "window_s": {"fused": 10.0, "whisper": 30.0},
    "word_times": False,
    "second_opinion": False,
    "thin_padding": {"fused": False, "whisper": False},
    "speech_prompt": "Transcribe el siguiente audio en español:\n",
    "max_speech_tokens": {"a second": 12, "at least": 128},
    "image_prompt": {"qwen3_5": "Describe esta imagen en español.", "smolvlm": "Describe this image in one sentence."},
    "video_prompt": {
        "qwen3_5": "Describe este video en español.",
        "smolvlm": "Describe this video in one sentence.",
        "with sound": "Describe en español lo que se ve y se oye en este video.",
    },
    "av_captions": False,
    "max_caption_tokens": 200,
    "max_pixels": 307_200,
    "frame_pixels": 230_400,
    "scene_frames": {"qwen3_5": 8, "smolvlm": 4},
}


def upgraded_page(page: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """A page of saved units as format 2. It held neither ids nor its settings, which are the pinned ones."""
    files = [{"key": key, "units": {n: _unit(**unit) for n, unit in units.items()}} for key, units in page.items()]
    return {"settings": settings, "files": files}


def _unit(result: Mapping[str, Any], **unit: Any) -> dict[str, Any]:
    if unit["role"] != "speech":
        return unit | {"segments": [{"start": 0, "end": 0, **result}]}
    gaps = [{"start": start, "end": end, "reason": reason} for start, end, reason in result["gaps"]]
    return unit | {"segments": result["segments"], "gaps": gaps}
