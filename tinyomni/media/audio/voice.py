"""Silero's voice detector, over a stream of samples."""

import os
from functools import cache
from importlib.metadata import distribution
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tinyomni.records.window import FRAME

BLOCK = 2560  # holds whole frames, both ours and the detector's
_STEP, _CONTEXT = 512, 64


class VoiceDetector:
    def __init__(self) -> None:
        self.context, self.is_settled = np.zeros(_CONTEXT, np.float32), False
        self.hidden = self.cell = np.zeros((1, 1, 128), np.float32)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """Each frame's probability of voice. All calls but the last must bring whole blocks."""
        if not self.is_settled:  # its first answers lean towards voice, whatever it hears
            self.is_settled = True
            self(samples[: 2 * BLOCK][::-1])
        padded = np.concatenate([self.context, samples, np.zeros(-len(samples) % _STEP, np.float32)])
        self.context = padded[-_CONTEXT:]
        steps = np.ascontiguousarray(sliding_window_view(padded, _CONTEXT + _STEP)[::_STEP])
        voice, self.hidden, self.cell = _session().run(None, {"input": steps, "h": self.hidden, "c": self.cell})
        return voice[np.arange(FRAME // 2, len(samples), FRAME) // _STEP]


@cache
def _session() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or importing it would store a device id and report to its maker
    import onnxruntime

    # By path: importing the package would import torch into every decoder.
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
