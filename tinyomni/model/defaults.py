"""The models known by name, and the prompts and budgets that suit each family."""

from dataclasses import dataclass
from typing import Literal

Asr = Literal["fused", "whisper"]
Precision = Literal["auto", "fp32", "bf16", "int8"]

DEFAULT_MODEL = "tinyomni-es"
DEFAULT_WHISPER = "openai/whisper-small"
ALIASES = {DEFAULT_MODEL: "RamsesCamas/TinyOmni-ES-0.8B", "lite": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"}

AUDIO_START, AUDIO_PAD, AUDIO_END = "<|audio_start|>", "<|audio_pad|>", "<|audio_end|>"
SPEECH_PROMPT = "Transcribe el siguiente audio en español:\n"
FUSED_LANGUAGE = "es"
AV_PROMPT = "Describe en español lo que se ve y se oye en este video."
# The published projector was trained on single sentences, and may drop words from longer speech.
WINDOW_S = {"fused": 10.0, "whisper": 30.0}
MAX_PIXELS = 640 * 480
FRAME_PIXELS = 640 * 360


@dataclass(frozen=True)
class CaptionDefaults:
    image_prompt: str
    video_prompt: str
    scene_frames: int


CAPTION_DEFAULTS = {
    "qwen3_5": CaptionDefaults("Describe esta imagen en español.", "Describe este video en español.", 8),
    # SmolVLM2 answers in English whatever it is asked in, and spends a whole tile on each frame.
    "smolvlm": CaptionDefaults("Describe this image in one sentence.", "Describe this video in one sentence.", 4),
}
