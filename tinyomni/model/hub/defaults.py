"""The models known by name, and the prompts and budgets that suit each.

A default that depends on the case is a table. An output stores these tables, so a case's name must not change.
"""

from typing import Literal

Asr = Literal["fused", "whisper", "cascade"]
Precision = Literal["auto", "fp32", "bf16", "int8"]
type ByCase[T] = T | dict[str, T]

MODEL = "tinyomni-es"
ALIASES = {MODEL: "RamsesCamas/TinyOmni-ES-0.8B", "lite": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"}
FAMILIES = ("qwen3_5", "smolvlm")
ASR: dict[str, Asr] = {"with a projector": "fused", "without": "cascade"}
WHISPER = {
    "fused": "openai/whisper-small",
    "whisper": "openai/whisper-small",
    "cascade": "openai/whisper-large-v3-turbo",
    "cascade for lite": "openai/whisper-small",
}
PARAKEET = "nvidia/parakeet-tdt-0.6b-v3"
THIN_PADDING = {"fused": False, "whisper": False, "cascade": True}  # the cascade sends Whisper short stretches

AUDIO_START, AUDIO_PAD, AUDIO_END = "<|audio_start|>", "<|audio_pad|>", "<|audio_end|>"
SPEECH_PROMPT = "Transcribe el siguiente audio en español:\n"
FUSED_LANGUAGE = "es"
# The published projector was trained on single sentences, and may drop words from longer speech.
WINDOW_S = {"fused": 10.0, "whisper": 30.0, "cascade": 30.0}
SPEECH_TOKENS = {"a second": 12, "at least": 128}  # twice what fast Spanish needs; the model card's limit

AV_PROMPT = "Describe en español lo que se ve y se oye en este video."
# SmolVLM2 answers in English whatever it is asked in, and spends a whole tile on each frame.
IMAGE_PROMPT = {"qwen3_5": "Describe esta imagen en español.", "smolvlm": "Describe this image in one sentence."}
VIDEO_PROMPT = {
    "qwen3_5": "Describe este video en español.",
    "smolvlm": "Describe this video in one sentence.",
    "with sound": AV_PROMPT,
}
SCENE_FRAMES = {"qwen3_5": 8, "smolvlm": 4}
MAX_PIXELS = 640 * 480
FRAME_PIXELS = 640 * 360


def for_case[T](value: ByCase[T], case: str) -> T:
    return value[case] if isinstance(value, dict) else value
