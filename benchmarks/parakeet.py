"""Parakeet's encoder in int8, against the same encoder in ONNX Runtime with dynamic quantization."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import librosa
import numpy as np
import onnxruntime
import torch
import transformers
from onnxruntime.quantization import QuantType, quantize_dynamic

from benchmarks.timing import Row, seconds
from tinyomni.media.audio.mel import parakeet_mel
from tinyomni.model.hub.checkpoint import Checkpoint
from tinyomni.model.hub.defaults import PARAKEET
from tinyomni.model.loading import load_pretrained
from tinyomni.model.speech.parakeet import Parakeet, parakeet_placement
from tinyomni.records.request import SAMPLE_RATE

_WINDOW_S, _TURNS = 28, 5


class _Encoder(torch.nn.Module):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.encoder = load_pretrained(transformers.ParakeetForTDT, checkpoint, torch.float32).encoder

    def forward(self, mels: torch.Tensor) -> torch.Tensor:
        return self.encoder(mels).last_hidden_state


def rows(corpus: Path) -> Iterator[Row]:
    checkpoint = Checkpoint.resolve(PARAKEET)
    sound = librosa.load(corpus / "speech/long_mexico_agruras.mp3", sr=SAMPLE_RATE, duration=2 * _WINDOW_S)[0]
    mels = torch.tensor(np.stack([parakeet_mel(half, 128).T for half in np.split(sound, 2)]))
    peer, ours = _session(checkpoint, mels), Parakeet(checkpoint, parakeet_placement("int8")).encoder
    with torch.inference_mode():  # in turns, so that a machine whose speed drifts favours neither
        turns = [
            (seconds(lambda: ours(list(mels)), 2), seconds(lambda: peer.run(None, {"mels": mels.numpy()}), 2))
            for _ in range(_TURNS)
        ]
    ours_s, peer_s = np.median(turns, 0)
    note = f"{2 * _WINDOW_S / ours_s:.0f}× real time"
    yield Row(f"Parakeet's encoder, int8, two windows of {_WINDOW_S} s", ours_s, "ONNX Runtime, int8", peer_s, note)


def _session(checkpoint: Checkpoint, mels: torch.Tensor) -> onnxruntime.InferenceSession:
    with tempfile.TemporaryDirectory() as folder:
        whole, quantized = Path(folder, "whole.onnx"), Path(folder, "int8.onnx")
        torch.onnx.export(_Encoder(checkpoint).eval(), (mels,), whole, input_names=["mels"], verbose=False)
        # Its int8 convolutions are slower than its float ones.
        quantize_dynamic(whole, quantized, op_types_to_quantize=["MatMul"], weight_type=QuantType.QInt8)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        return onnxruntime.InferenceSession(quantized, options, ["CPUExecutionProvider"])
