"""Projections, which are most of the arithmetic: plain, prepacked for oneDNN, or in int8."""

from collections.abc import Callable
from functools import partial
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
    from tinyomni.model.nn.int8 import Int8Projection  # Numba is slow to import, and a GPU host may lack it

    project, activate = Int8Projection(weight, bias), _ACTIVATIONS[activation][0]
    return lambda x: activate(project(x))
