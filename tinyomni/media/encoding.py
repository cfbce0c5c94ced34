"""Sound and pictures as the bytes of a file."""

import io

import av
import numpy as np
from PIL import Image

from tinyomni.records.request import SAMPLE_RATE


def pcm(samples: np.ndarray) -> np.ndarray:
    """16 bits. Sound beyond full scale is turned down, and not clipped."""
    return (samples * (32767 / max(1, float(np.abs(samples).max(initial=0))))).round().astype("<i2")


def sound_frame(levels: np.ndarray) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(levels[None], "s16", "mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    return frame


def sound_file(levels: np.ndarray, extension: str) -> bytes:
    buffer = io.BytesIO()
    with av.open(buffer, "w", extension, options={"fflags": "bitexact", "metadata_header_padding": "0"}) as file:
        stream = file.add_stream("flac" if extension == "flac" else "pcm_s16le", SAMPLE_RATE, layout="mono")
        file.mux([*stream.encode(sound_frame(levels)), *stream.encode(None)])
    return buffer.getvalue()


def jpeg(pixels: np.ndarray, quality: int = 92) -> bytes:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return buffer.getvalue()
