"""Projections in 8 bits on x86. oneDNN does the products, and Numba all else, in one pass before and one after."""

import numba
import numpy as np
import torch
from torch import Tensor

_TYPICAL_ROWS = 256  # guides oneDNN's choice of weight layout
_MOST_THREADS = numba.get_num_threads()
_LANES = 16
_BLOCK = 8 * _LANES
_NORM = np.float32(8**-0.5)
# Not "nnan" or "ninf": a non-finite number must reach the output, where the engine reports it.
_FAST = {"contract", "reassoc", "arcp", "nsz"}
_kernel = numba.njit(parallel=True, fastmath=_FAST, cache=True, error_model="numpy")
_inlined = numba.njit(inline="always", fastmath=_FAST, error_model="numpy")


class Int8Projection:
    """Each output's weights and each row of the input have their own scale, so no row coarsens its batch mates."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        # Without VNNI, pairs of products are summed in 16 bits, which full-range weights would overflow.
        unsigned, self.scales = _quantized(weight, 127 if torch.cpu._is_vnni_supported() else 63)
        levels = unsigned.bitwise_xor_(128).view(torch.int8)
        self.packed = torch.ops.onednn.qlinear_prepack(levels, [_TYPICAL_ROWS, weight.shape[1]])
        self.offsets = -128 * self.scales * levels.sum(1, dtype=torch.int32)  # undoes the input's shift to unsigned
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)
        self.bias = np.zeros(len(weight), np.float32) if bias is None else bias.float().numpy()

    def __call__(self, x: Tensor) -> Tensor:
        unsigned, steps = _quantized(x, 127)
        out = torch.ops.onednn.qlinear_pointwise.default(
            unsigned, 1.0, 0, self.packed, self.scales, self.zero_points, self.offsets, 1.0, 0, torch.float32,
            "none", [], "",
        )  # fmt: skip
        _rescale(out.numpy(), steps.numpy(), self.bias)
        return out.to(x.dtype)


def _quantized(rows: Tensor, top: int) -> tuple[Tensor, Tensor]:
    """Levels around 128, and each row's step."""
    levels, steps = torch.empty(rows.shape, dtype=torch.uint8), torch.empty(len(rows))
    numba.set_num_threads(min(torch.get_num_threads(), _MOST_THREADS))
    _quantize(rows.float().contiguous().numpy(), np.float32(top), levels.numpy(), steps.numpy())
    return levels, steps


@_kernel
def _quantize(rows: np.ndarray, top: np.float32, levels: np.ndarray, steps: np.ndarray) -> None:
    for index in numba.prange(len(rows)):
        mixed, out = _mixed(rows[index]), levels[index]
        bits, largest = mixed.view(np.int32), np.int32(0)
        for column in range(len(bits)):  # as integers, magnitudes keep their order, and NaN is the largest
            largest = np.int32(max(largest, np.int32(bits[column] & 0x7FFFFFFF)))
        steps[index] = np.int32(largest).view(np.float32) / top + np.float32(1e-20)
        scale = np.float32(1) / steps[index]
        for column in range(len(out)):
            out[column] = np.int32(mixed[column] * scale + np.float32(128.5))


@_kernel
def _rescale(rows: np.ndarray, steps: np.ndarray, bias: np.ndarray) -> None:
    for index in numba.prange(len(rows)):
        row, step = rows[index], steps[index]
        for column in range(len(row)):
            row[column] = row[column] * step + bias[column]


@numba.njit(fastmath=_FAST, cache=True, error_model="numpy")
def _mixed(row: np.ndarray) -> np.ndarray:
    """Spreads out outliers, which would set the scale and crush the rest. Products of mixed rows stay the same."""
    mixed, eighth = np.empty_like(row), len(row) // 8
    for column in range(8 * eighth, len(row)):
        mixed[column] = row[column]
    for column in range(eighth):
        _hadamard(row, mixed, np.uint64(column), np.uint64(eighth))
    for start in range(0, len(row) - _BLOCK + 1, _BLOCK):
        for lane in range(_LANES):
            _hadamard(mixed, mixed, np.uint64(start + lane), np.uint64(_LANES))
    return mixed


@_inlined
def _hadamard(source: np.ndarray, target: np.ndarray, first: np.uint64, stride: np.uint64) -> None:
    """Of eight values. Indices are unsigned, as checks for negative ones would keep loops from being vectorized."""
    second = first + stride
    third, fourth = second + stride, second + stride + stride
    half = fourth + stride - first
    a, b, c, d = _hadamard_of_four(source[first], source[second], source[third], source[fourth])
    e, f, g, h = _hadamard_of_four(
        source[first + half], source[second + half], source[third + half], source[fourth + half]
    )
    target[first], target[first + half] = (a + e) * _NORM, (a - e) * _NORM
    target[second], target[second + half] = (b + f) * _NORM, (b - f) * _NORM
    target[third], target[third + half] = (c + g) * _NORM, (c - g) * _NORM
    target[fourth], target[fourth + half] = (d + h) * _NORM, (d - h) * _NORM


@_inlined
def _hadamard_of_four(a: float, b: float, c: float, d: float) -> tuple[float, float, float, float]:
    return (a + b) + (c + d), (a - b) + (c - d), (a + b) - (c + d), (a - b) - (c - d)
