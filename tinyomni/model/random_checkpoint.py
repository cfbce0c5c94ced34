"""Writes random-weight checkpoints in the published TinyOmni-ES layout, with no download.

They prove agreement and speed, never quality:  python -m tinyomni.model.random_checkpoint FOLDER --size full
"""

import argparse
import re
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import AddedToken
from tokenizers.pre_tokenizers import ByteLevel

from tinyomni.model.hub.checkpoint import PROJECTOR_CODE, PROJECTOR_WEIGHTS
from tinyomni.model.nn.linear import Module
from tinyomni.model.speech.published import build_projector, import_projector_code

# Offsets from the end of the ordinary vocabulary, so that the full size has the published ids.
_CONTROL_TOKENS = {
    0: "<|endoftext|>", 1: "<|im_start|>", 2: "<|im_end|>", 9: "<|vision_start|>", 10: "<|vision_end|>",
    12: "<|image_pad|>", 13: "<|video_pad|>", 24: "<think>", 25: "</think>",
    26: "<|audio_start|>", 27: "<|audio_end|>", 32: "<|audio_pad|>",
}  # fmt: skip
_WHISPER_CONTROLS = ("endoftext", "startoftranscript", "es", "transcribe", "nospeech", "notimestamps")
_WHOLE_WORDS = ["Transcribe", "Describe", "user", "assistant", "ĊĊ"] + [
    f"Ġ{word}" for word in ("el", "siguiente", "audio", "en", "espaÃ±ol", "esta", "imagen")
]
_CHAT_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{% for item in turn.content %}"
    "{% if item.type == 'text' %}{{ item.text }}"
    "{% else %}<|vision_start|><|{{ item.type }}_pad|><|vision_end|>{% endif %}"
    "{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n\n</think>\n\n{% endif %}"
)

SIZES: dict[str, dict[str, Any]] = {
    "tiny": {
        "words": 700,
        "text": {
            "vocab_size": 768, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 4,
            "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64,
            "linear_num_key_heads": 2, "linear_num_value_heads": 4,
            "linear_key_head_dim": 16, "linear_value_head_dim": 24,
        },
        "mrope_section": [3, 3, 2],
        "vision": {"depth": 2, "hidden_size": 32, "intermediate_size": 64, "num_heads": 2},
        "whisper": {"width": 64, "layers": 2, "heads": 2, "words": 512},
    },
    "full": {
        "words": 248044,
        "text": {
            "vocab_size": 248320, "hidden_size": 1024, "intermediate_size": 3584, "num_hidden_layers": 24,
            "num_attention_heads": 8, "num_key_value_heads": 2, "head_dim": 256,
            "linear_num_key_heads": 16, "linear_num_value_heads": 16,
            "linear_key_head_dim": 128, "linear_value_head_dim": 128,
        },
        "mrope_section": [11, 11, 10],
        "vision": {"depth": 12, "hidden_size": 768, "intermediate_size": 3072, "num_heads": 12},
        "whisper": {"width": 768, "layers": 12, "heads": 12, "words": 51865},
    },
}  # fmt: skip

_PROJECTOR_SOURCE = """from torch import nn


class AudioProjector(nn.Module):
    def __init__(self, whisper_dim, qwen_dim, hidden_dim, dropout):
        super().__init__()
        self.{name} = nn.Sequential({layers})

    def forward(self, x):
        return self.{name}({features})
"""
_UP, _DOWN = "nn.Linear(whisper_dim, hidden_dim)", "nn.Dropout(dropout), nn.Linear(hidden_dim, qwen_dim)"
PROJECTORS = {
    "gelu": {"name": "net", "layers": f"{_UP}, nn.GELU(), {_DOWN}", "features": "x"},
    "silu-norm": {"name": "mlp", "layers": f"{_UP}, nn.SiLU(), {_DOWN}, nn.LayerNorm(qwen_dim)", "features": "x"},
    "relu-pool": {"name": "proj", "layers": f"{_UP}, nn.ReLU(), {_DOWN}", "features": "x.unfold(1, 5, 5).mean(-1)"},
}


def write_fused(
    folder: Path, size: str = "tiny", projector: str = "gelu", whisper_width: int = 768, seed: int = 0
) -> Path:
    """The backbone, its processor and its projector. The default width is that of openai/whisper-small."""
    torch.manual_seed(seed)
    shape = SIZES[size]
    tokenizer = _tokenizer(shape["words"])
    token = tokenizer.convert_tokens_to_ids
    rope = {
        "rope_type": "default",
        "rope_theta": 1e7,
        "partial_rotary_factor": 0.25,
        "mrope_interleaved": True,
        "mrope_section": shape["mrope_section"],
    }
    text = shape["text"] | {"eos_token_id": token("<|endoftext|>"), "max_position_embeddings": 262144}
    config = transformers.Qwen3_5Config(
        text_config=text | {"rope_parameters": rope, "tie_word_embeddings": True},
        vision_config=shape["vision"] | {"out_hidden_size": text["hidden_size"]},
        image_token_id=token("<|image_pad|>"),
        video_token_id=token("<|video_pad|>"),
        vision_start_token_id=token("<|vision_start|>"),
        vision_end_token_id=token("<|vision_end|>"),
        tie_word_embeddings=True,
    )
    _randomized(transformers.AutoModelForImageTextToText, config).save_pretrained(folder)

    pictures = {"patch_size": 16, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    transformers.Qwen3VLProcessor(
        transformers.Qwen2VLImageProcessor(size={"shortest_edge": 256**2, "longest_edge": 4096**2}, **pictures),
        tokenizer,
        transformers.Qwen3VLVideoProcessor(**pictures),
        chat_template=_CHAT_TEMPLATE,
    ).save_pretrained(folder)

    (folder / PROJECTOR_CODE).write_text(_PROJECTOR_SOURCE.format(**PROJECTORS[projector]))
    module = build_projector(import_projector_code(str(folder / PROJECTOR_CODE)), whisper_width, text["hidden_size"])
    torch.save(module.state_dict(), folder / PROJECTOR_WEIGHTS)
    return folder


def write_whisper(folder: Path, size: str = "tiny", seed: int = 0) -> Path:
    """A Whisper whose encoder can feed a projector. Its decoder knows one language, and hears speech in everything."""
    torch.manual_seed(seed)
    shape, controls = SIZES[size]["whisper"], [f"<|{name}|>" for name in _WHISPER_CONTROLS]
    vocabulary = {word: number for number, word in enumerate([*sorted(ByteLevel.alphabet()), *controls])}
    end, start, spanish, transcribe, _, no_timestamps = (vocabulary[name] for name in controls)
    tokenizer = transformers.WhisperTokenizer(vocab=vocabulary, merges=[])
    tokenizer.add_tokens(controls, special_tokens=True)
    tokenizer.save_pretrained(folder)
    config = transformers.WhisperConfig(
        vocab_size=shape["words"],
        decoder_start_token_id=start,
        begin_suppress_tokens=None,
        **dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], end),
        d_model=shape["width"],
        encoder_layers=shape["layers"],
        encoder_attention_heads=shape["heads"],
        encoder_ffn_dim=4 * shape["width"],
        decoder_layers=shape["layers"],
        decoder_ffn_dim=4 * shape["width"],
        decoder_attention_heads=shape["heads"],
    )
    model = _randomized(transformers.AutoModelForSpeechSeq2Seq, config)
    model.generation_config = transformers.GenerationConfig(
        decoder_start_token_id=start,
        eos_token_id=end,
        no_timestamps_token_id=no_timestamps,
        lang_to_id={"<|es|>": spanish},
        task_to_id={"transcribe": transcribe},
        alignment_heads=[[layer, 0] for layer in range(shape["layers"])],
    )
    model.save_pretrained(folder)
    transformers.WhisperFeatureExtractor().save_pretrained(folder)
    return folder


@torch.no_grad()
def _randomized(model_class: Any, config: Module) -> Module:
    """Weights for which every layer matters. With transformers' own, the output hardly depends on the prompt."""
    model = model_class.from_config(config, dtype=torch.bfloat16)
    for name, weight in model.named_parameters():
        if name.endswith("A_log"):  # memories that last from a few tokens to thousands
            weight.uniform_(-8, -1)
        elif weight.ndim == 1:
            weight.add_(torch.randn_like(weight), alpha=0.1)
        else:
            weight.normal_(std=weight[0].numel() ** -0.5)
        # Deep layers add less, as in a trained model. At full strength they magnify rounding a thousandfold.
        if output := re.search(r"language_model\.layers\.(\d+)\..*(down|o|out)_proj", name):
            weight.mul_(min(1, 4 / (int(output[1]) + 1)) ** 2)
    return model


def _tokenizer(words: int) -> Module:
    """Bytes, the default prompts' words (so that prompts have realistic lengths), then made-up words."""
    vocabulary = dict.fromkeys(sorted(ByteLevel.alphabet()))
    merges = [(word[:end], word[end]) for word in _WHOLE_WORDS for end in range(1, len(word))]
    vocabulary |= dict.fromkeys(left + right for left, right in merges)
    vocabulary |= dict.fromkeys(f"Ġw{number}" for number in range(words - len(vocabulary)))
    controls = [_CONTROL_TOKENS.get(offset, f"<|unused_{offset}|>") for offset in range(max(_CONTROL_TOKENS) + 1)]
    tokenizer = transformers.Qwen3_5Tokenizer(
        vocab={word: number for number, word in enumerate([*vocabulary, *controls])},
        merges=list(dict.fromkeys(merges)),
        eos_token="<|im_end|>",
    )
    tokenizer.add_tokens([AddedToken(name, special="think" not in name, normalized=False) for name in controls])
    return tokenizer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", choices=SIZES, default="tiny")
    parser.add_argument("--projector", choices=PROJECTORS, default="gelu")
    parser.add_argument("--whisper-width", type=int, default=768)
    parser.add_argument("--seed", type=int, default=0)
    write_fused(**vars(parser.parse_args()))
