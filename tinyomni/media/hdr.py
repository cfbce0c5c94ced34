"""High dynamic range to what an ordinary screen shows. Taken as it is stored, it looks grey and washed out."""

import numpy as np

LINEAR, PQ, HLG = 8, 16, 18  # transfer functions, as H.273 numbers them

_WHITE_NITS, _HLG_PEAK_NITS = 203, 1000  # BT.2408's reference white and display
_LUMA = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_SRGB = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_KNEE = 0.6  # of white; brighter light is pressed into what is left


def tone_map(signal: np.ndarray, transfer: int) -> np.ndarray:
    """float32 RGB, from 0 to 1 unless it is linear, to uint8 sRGB."""
    light = signal if transfer == LINEAR else _nits(signal, transfer) / _WHITE_NITS @ _BT2020_TO_SRGB.T
    light = np.nan_to_num(light).clip(0, 1e4)
    peak = light.max(-1, keepdims=True).clip(_KNEE)
    light *= (_KNEE + (1 - _KNEE) * np.tanh((peak - _KNEE) / (1 - _KNEE))) / peak
    encoded = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return (255 * encoded).round().astype(np.uint8)


def _nits(signal: np.ndarray, transfer: int) -> np.ndarray:
    """BT.2100's two curves."""
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        return 10_000 * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return _HLG_PEAK_NITS * scene * (scene @ _LUMA)[..., None] ** 0.2
