"""The stateless layers that every network here shares. Activations are [rows, width], with no padding.

Each layer is built from the transformers module that holds its weights.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from tinyomni.model.nn.fast import fused
from tinyomni.model.nn.linear import Linear, Module
from tinyomni.model.nn.placement import Placement


class LayerNorm:
    def __init__(self, module: Module, on: Placement) -> None:
        self.weight, self.bias, self.eps = on.put(module.weight), on.put(module.bias), module.eps

    def __call__(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self.weight.shape, self.weight, self.bias, self.eps)


class RMSNorm:
    def __init__(self, weight: Tensor, eps: float, on: Placement) -> None:
        self.weight, self.eps = on.put(weight, torch.float32), eps

    def __call__(self, x: Tensor) -> Tensor:
        return _rms_norm(x, self.weight, self.eps)


@fused
def _rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    wide = x.float()
    scale = torch.linalg.vector_norm(wide, dim=-1, keepdim=True).square_().div_(x.shape[-1]).add_(eps).rsqrt_()
    return (wide * scale if wide is x else wide.mul_(scale)).mul_(weight).to(x.dtype)


Norm = LayerNorm | RMSNorm


class FeedForward:
    def __init__(self, norm: Norm, up: Linear, down: Linear, gate: Linear | None = None) -> None:
        self.norm, self.up, self.down, self.gate = norm, up, down, gate

    @classmethod
    def plain(cls, norm: Module, up: Module, down: Module, activation: str, on: Placement) -> "FeedForward":
        return cls(LayerNorm(norm, on), Linear.take(up, on=on, activation=activation), Linear.take(down, on=on))

    @classmethod
    def gated(cls, norm: Norm, mlp: Module, activation: str, on: Placement) -> "FeedForward":
        gate = Linear.take(mlp.gate_proj, on=on, activation=activation)
        return cls(norm, Linear.take(mlp.up_proj, on=on), Linear.take(mlp.down_proj, on=on), gate)

    def __call__(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        hidden = self.up(normed)
        if self.gate is not None:
            hidden.mul_(self.gate(normed))
        return self.down.plus(hidden, x)


class Rotation:
    """Rotary position embedding for one batch of rows."""

    def __init__(self, angles: Tensor, dtype: torch.dtype) -> None:
        cos, sin = angles.cos(), angles.sin()  # float32 [rows, rotated width / 2]
        self.cos = torch.cat([cos, cos], -1)[:, None].to(dtype)
        self.signed_sin = torch.cat([-sin, sin], -1)[:, None].to(dtype)

    def apply_(self, x: Tensor) -> None:
        """Rotates the leading channels of x [rows, heads, head width] in place."""
        width = self.cos.shape[-1]
        rotated = x[..., :width]
        swapped = rotated.roll(width // 2, -1)
        rotated.mul_(self.cos).addcmul_(swapped, self.signed_sin)
