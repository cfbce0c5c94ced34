"""Projections, which are most of the arithmetic: plain, prepacked for oneDNN, or in int8."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tinyomni.errors import UsageError
from tinyomni.model.nn.placement import Placement

Module = Any  # a transformers module, whose attributes depend on its config
Projection = Callable[[Tensor], Tensor]

# A config's name for an activation: torch's function, then oneDNN's name and algorithm.
_ACTIVATIONS: dict[str | None, tuple[Projection, str, str]] = {
    None: (lambda x: x, "none", ""),
    "silu": (partial(F.silu, inplace=True), "swish", ""),
    "gelu": (torch.ops.aten.gelu_, "gelu", "none"),
    "gelu_pytorch_tanh": (partial(torch.ops.aten.gelu_, approximate="tanh"), "gelu", "tanh"),
}
_TYPICAL_ROWS = 256  # guides oneDNN's choice of weight layout
_MIN_INT8_OUTPUTS = 64  # narrower layers cost nothing, and DeltaNet's set its decay
_ROWS_AT_ONCE = 4096  # of a weight, while it is quantized
_MIXED_CHANNELS = 64


class Linear:
    """A projection with its activation."""

    def __init__(self, weight: Tensor, bias: Tensor | None, on: Placement, activation: str | None = None) -> None:
        if activation not in _ACTIVATIONS:
            raise UsageError(f"This checkpoint's {activation} activation is not supported. Use another model.")
        build = _int8 if on.int8 and len(weight) >= _MIN_INT8_OUTPUTS else _prepacked if _has_onednn(on) else _plain
        self.project = build(on.put(weight.flatten(1)), None if bias is None else on.put(bias), activation)

    @classmethod
    def take(cls, *modules: Module, on: Placement, activation: str | None = None) -> "Linear":
        """Joins modules that share an input, and removes their weights so that no second copy stays in memory."""
        weight = torch.cat([module.weight for module in modules]) if len(modules) > 1 else modules[0].weight
        bias = None
        if any(module.bias is not None for module in modules):
            bias = torch.cat([weight.new_zeros(len(m.weight)) if m.bias is None else m.bias for m in modules])
        linear = cls(weight, bias, on, activation)
        for module in modules:
            del module.weight
        return linear

    def __call__(self, x: Tensor) -> Tensor:
        return self.project(x)

    def plus(self, x: Tensor, residual: Tensor) -> Tensor:
        return self.project(x).add_(residual)


def _has_onednn(on: Placement) -> bool:
    if on.device.type != "cpu" or not torch.backends.mkldnn.is_available() or not torch.cpu._is_avx2_supported():
        return False
    return on.dtype == torch.float32 or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _plain(weight: Tensor, bias: Tensor | None, activation: str | None) -> Projection:
    activate = _ACTIVATIONS[activation][0]
    return lambda x: activate(F.linear(x, weight, bias))


def _prepacked(weight: Tensor, bias: Tensor | None, activation: str | None) -> Projection:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
    _, name, algorithm = _ACTIVATIONS[activation]
    return lambda x: torch.ops.mkldnn._linear_pointwise.default(x, packed, bias, name, [], algorithm)


def _int8(weight: Tensor, bias: Tensor | None, activation: str | None) -> Projection:
    """Each output's weights and each row of the input have their own scale, so no row coarsens its batch mates."""
    # Without VNNI, pairs of products are summed in 16 bits, which full-range weights would overflow.
    top = 127 if torch.cpu._is_vnni_supported() else 63
    levels, scales, offsets = [], [], []
    for rows in (_mixed(some.float()) for some in weight.split(_ROWS_AT_ONCE)):
        scales.append(_largest(rows) / top)
        levels.append((rows / scales[-1]).round_().to(torch.int8))
        offsets.append(-128 * scales[-1] * levels[-1].sum(1, keepdim=True))  # undoes the input's shift to unsigned
    packed = torch.ops.onednn.qlinear_prepack(torch.cat(levels), [_TYPICAL_ROWS, weight.shape[1]])
    scale, offset = torch.cat(scales).flatten(), torch.cat(offsets).flatten()
    zero_points, shift = torch.zeros(len(scale), dtype=torch.long), torch.tensor(128.5)
    activate = _ACTIVATIONS[activation][0]

    def project(x: Tensor) -> Tensor:
        x = _mixed(x)
        step = _largest(x) / 127
        unsigned = torch.addcmul(shift, x, step.reciprocal()).to(torch.uint8)
        out = torch.ops.onednn.qlinear_pointwise.default(
            unsigned, 1.0, 0, packed, scale, zero_points, offset, 1.0, 0, x.dtype, "none", [], ""
        )
        step = step.to(x.dtype)
        return activate(out.mul_(step) if bias is None else torch.addcmul(bias, out, step, out=out))

    return project


def _mixed(rows: Tensor) -> Tensor:
    """Spreads out outliers, which would set the scale and crush the rest. Products of mixed rows stay the same."""
    size = math.gcd(rows.shape[1], _MIXED_CHANNELS)
    return (rows.reshape(-1, size) @ _hadamard(size, rows.dtype)).view(rows.shape)


@cache
def _hadamard(size: int, dtype: torch.dtype) -> Tensor:
    signs = [[(-1) ** (row & column).bit_count() for column in range(size)] for row in range(size)]
    return torch.tensor(signs, dtype=dtype) / math.sqrt(size)


def _largest(rows: Tensor) -> Tensor:
    """Each row's largest magnitude, in float32 and never zero."""
    return torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).float().clamp_(min=1e-20)
