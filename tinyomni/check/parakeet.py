"""Compares our Parakeet with transformers': mels, the encoder's frames, and in float32 the tokens."""

import numpy as np
import torch
import transformers
from torch import Tensor

from tinyomni.check.differences import count_differences, relative_error
from tinyomni.check.verdict import Finding
from tinyomni.media.audio.mel import parakeet_mel
from tinyomni.model.hub.checkpoint import Checkpoint
from tinyomni.model.loading import load_pretrained
from tinyomni.model.nn.placement import Placement, release_memory
from tinyomni.model.speech.parakeet import Parakeet
from tinyomni.records.request import SAMPLE_RATE, Speech

_MEL_LIMIT, _FP32_LIMIT = 1e-3, 2e-3
_ROUNDED_LIMIT = 0.35  # only catches a type that ruins it: unrelated frames give 1.4


@torch.inference_mode()
def compare_parakeet(checkpoint: Checkpoint, working: Placement, sounds: dict[str, np.ndarray]) -> list[Finding]:
    """The sounds are of different lengths, and go through our encoder as one batch."""
    exact = Placement(working.device, torch.float32)
    truths = _reference(checkpoint, exact, sounds)
    bins = checkpoint.settings()["encoder_config"]["num_mel_bins"]
    windows = [Speech(parakeet_mel(sound, bins)) for sound in sounds.values()]
    findings = []
    for on in dict.fromkeys([exact, working]):
        release_memory()
        head = Parakeet(checkpoint, on)
        encoded = head.encode(windows)
        decoded = head.transducer.decode(encoded)
        for name, window, frames, found in zip(sounds, windows, encoded, decoded, strict=True):
            mel, true_frames, tokens = truths[name]
            error = relative_error(frames.cpu(), true_frames)
            findings.append(
                Finding(name, f"{on.precision} frames", error, _FP32_LIMIT if on == exact else _ROUNDED_LIMIT)
            )
            if on == exact:
                findings.append(Finding(name, "mel", relative_error(torch.tensor(window.mel.T), mel), _MEL_LIMIT))
                findings.append(Finding(name, "tokens", count_differences(found.tokens, tokens), 0))
        del head
    return findings


def _reference(
    checkpoint: Checkpoint, on: Placement, sounds: dict[str, np.ndarray]
) -> dict[str, tuple[Tensor, Tensor, list[int]]]:
    model = load_pretrained(transformers.ParakeetForTDT, checkpoint, on.dtype).to(on.device)
    extractor, truths = transformers.AutoFeatureExtractor.from_pretrained(checkpoint.folder()), {}
    for name, sound in sounds.items():
        inputs = extractor(sound, sampling_rate=SAMPLE_RATE, return_tensors="pt").to(on.device)
        encoded = model.get_audio_features(**inputs)
        steps = model.generate(**inputs, max_new_tokens=len(sound) // 100).sequences[0].tolist()
        mel, frames = inputs.input_features[inputs.attention_mask], encoded.pooler_output[encoded.attention_mask.bool()]
        truths[name] = mel.cpu(), frames.cpu(), [token for token in steps if token != model.config.blank_token_id]
    return truths
