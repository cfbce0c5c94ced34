"""The log-mel spectrograms that Whisper and Parakeet take."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tinyomni.records.request import MEL_FRAMES, SAMPLE_RATE

try:
    from scipy.fft import rfft
except ImportError:  # a bare GPU host, which runs only the check and the benchmark
    from numpy.fft import rfft

_FFT, _HOP = 400, 160
_PARAKEET_FFT, _PREEMPHASIS = 512, np.float32(0.97)
_FRAMES_AT_ONCE = 256  # which stay in cache
_HANN = np.hanning(_FFT + 1)[:-1].astype(np.float32)
_PARAKEET_HANN = np.pad(np.hanning(_FFT), (_PARAKEET_FFT - _FFT) // 2).astype(np.float32)


def log_mel(samples: np.ndarray, bins: int) -> np.ndarray:
    """Whisper's [bins, frames] for up to 30 s of float32 samples. Padded to 30 s, the last column would only repeat."""
    length = min(MEL_FRAMES * _HOP, len(samples) + 2 * _FFT)
    padded = np.pad(np.pad(samples, (0, length - len(samples))), _FFT // 2, mode="reflect")
    mel = _mel_power(sliding_window_view(padded, _FFT)[:length:_HOP], _HANN, bins)
    np.log10(mel.clip(1e-10, out=mel), out=mel)
    return (mel.clip(mel.max() - 8, out=mel) + 4) / 4


def parakeet_mel(samples: np.ndarray, bins: int) -> np.ndarray:
    """[bins, frames], each bin standardized over the window."""
    padded = np.pad(samples, _PARAKEET_FFT // 2)
    padded[_PARAKEET_FFT // 2 + 1 : -_PARAKEET_FFT // 2] -= _PREEMPHASIS * samples[:-1]
    frames = sliding_window_view(padded, _PARAKEET_FFT)[::_HOP][: len(samples) // _HOP]
    mel = np.log(_mel_power(frames, _PARAKEET_HANN, bins) + np.float32(2**-24))
    return (mel - mel.mean(1, keepdims=True)) / (mel.std(1, ddof=1, keepdims=True) + np.float32(1e-5))


MELS = {"whisper": log_mel, "parakeet": parakeet_mel}


def _mel_power(frames: np.ndarray, window: np.ndarray, bins: int) -> np.ndarray:
    mel = np.empty((bins, len(frames)), np.float32)
    for start in range(0, len(frames), _FRAMES_AT_ONCE):
        some = slice(start, start + _FRAMES_AT_ONCE)
        squares = np.square(rfft(frames[some] * window).view(np.float32))
        mel[:, some] = _filters(bins, len(window)) @ (squares[:, 0::2] + squares[:, 1::2]).T
    return mel


@cache
def _filters(bins: int, fft_size: int) -> np.ndarray:
    """Slaney's filter bank. librosa has it too, but takes over a second to import in every decoder."""
    knee, log_step = 15.0, np.log(6.4) / 27  # the scale is linear up to 1 kHz, which is 15 mels
    mels = np.linspace(0, knee + np.log(SAMPLE_RATE / 2 / 1000) / log_step, bins + 2)
    edges = np.where(mels < knee, 1000 * mels / knee, 1000 * np.exp(log_step * (mels - knee)))
    hertz = np.fft.rfftfreq(fft_size, 1 / SAMPLE_RATE)
    bands = [np.interp(hertz, band, [0, 2 / (band[2] - band[0]), 0]) for band in sliding_window_view(edges, 3)]
    return np.array(bands, np.float32)
