"""faster-whisper at its fastest: int8, greedy, and batched where that helps."""

import tempfile
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path

import librosa
import numpy as np
import torch
from ctranslate2.converters import TransformersConverter
from faster_whisper import BatchedInferencePipeline, WhisperModel

from tinyomni.model.hub.checkpoint import Checkpoint

_BATCH, _RATE = 8, 16_000
_GREEDY = {"language": "es", "beam_size": 1, "temperature": 0, "without_timestamps": True}


def load(checkpoint: Checkpoint) -> WhisperModel:
    with tempfile.TemporaryDirectory() as folder:
        converter = TransformersConverter(
            str(checkpoint.folder()), copy_files=["tokenizer.json", "preprocessor_config.json"]
        )
        converter.convert(folder, quantization="int8", force=True)
        return WhisperModel(folder, "cpu", compute_type="int8", cpu_threads=torch.get_num_threads())


def _sound(path: Path) -> np.ndarray:
    return librosa.load(path, sr=_RATE)[0]


def clips_one_by_one(peer: WhisperModel, paths: Sequence[Path]) -> list[str]:
    return ["".join(segment.text for segment in peer.transcribe(_sound(path), **_GREEDY)[0]) for path in paths]


def clips_batched(peer: WhisperModel, paths: Sequence[Path]) -> list[str]:
    """It batches only within one recording, so the clips are joined into one."""
    sounds = list(map(_sound, paths))
    edges = accumulate((len(sound) / _RATE for sound in sounds), initial=0.0)
    clips = [{"start": start, "end": end} for start, end in pairwise(edges)]
    batched = BatchedInferencePipeline(peer)
    segments, _ = batched.transcribe(np.concatenate(sounds), clip_timestamps=clips, batch_size=_BATCH, **_GREEDY)
    return [segment.text for segment in segments]


def recordings_batched(peer: WhisperModel, paths: Sequence[Path]) -> list[str]:
    transcribe = partial(BatchedInferencePipeline(peer).transcribe, batch_size=_BATCH, **_GREEDY)
    return ["".join(segment.text for segment in transcribe(_sound(path))[0]) for path in paths]
