"""The bidirectional transformer inside Whisper's encoder and both vision towers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import torch
import torch.nn.functional as F
from torch import Tensor

from tinyomni.model.nn.layers import FeedForward, LayerNorm, Rotation
from tinyomni.model.nn.linear import Linear

_TILE_HEADS, _TILE_QUERIES = 2, 512  # the scores of one tile stay in cache


@dataclass
class EncoderLayer:
    norm: LayerNorm
    qkv: Linear
    out: Linear
    heads: int
    feed_forward: FeedForward


def encode(
    layers: Sequence[EncoderLayer],
    x: Tensor,
    lengths: list[int],
    rotation: Rotation | None = None,
    log_weights: Tensor | None = None,
) -> Tensor:
    """Runs packed sequences, each of which attends to itself alone. A row of weight n counts as n equal keys."""
    runs = [(len(list(same)), length) for length, same in groupby(lengths)]
    sizes = [count * length for count, length in runs]
    biases: Sequence[Tensor | None] = [None] * len(runs)
    if log_weights is not None:
        shares = zip(runs, log_weights.to(x.dtype).split(sizes), strict=True)
        biases = [share.reshape(count, 1, 1, -1).clone() for (count, _), share in shares]  # CUDA wants them aligned
    attend: Callable[..., Tensor] = (
        _attend_in_tiles if _prefers_tiles(x) and log_weights is None else F.scaled_dot_product_attention
    )
    for layer in layers:
        qkv = layer.qkv(layer.norm(x)).unflatten(1, (3 * layer.heads, -1))
        if rotation is not None:
            rotation.apply_(qkv[:, : 2 * layer.heads])
        attended = [
            attend(*rows.unflatten(0, run).transpose(1, 2).chunk(3, 1), bias).transpose(1, 2).reshape(len(rows), -1)
            for run, rows, bias in zip(runs, qkv.split(sizes), biases, strict=True)
        ]
        x = layer.feed_forward(layer.out.plus(attended[0] if len(runs) == 1 else torch.cat(attended), x))
    return x


def passes(pictures: list[Tensor]) -> list[list[Tensor]]:
    """A GPU wants all pictures at once. On a CPU, the temporaries of several would outgrow its cache."""
    return [[picture] for picture in pictures] if pictures[0].is_cpu else [pictures]


def _prefers_tiles(x: Tensor) -> bool:
    """Without AMX, torch's fused CPU attention is no faster in bf16 than in fp32, but its matrix products are."""
    return x.is_cpu and x.dtype == torch.bfloat16 and not torch.cpu._is_amx_tile_supported()


def _attend_in_tiles(q: Tensor, k: Tensor, v: Tensor, _bias: None) -> Tensor:
    out = q.new_empty(q.shape)  # [sequences, heads, length, head width]
    tensors = (q * q.shape[-1] ** -0.5, k, v, out)
    for queries, keys, values, outs in zip(*(t.flatten(0, 1).split(_TILE_HEADS) for t in tensors), strict=True):
        keys, values = keys.mT.contiguous(), values.contiguous()
        for tile, target in zip(queries.split(_TILE_QUERIES, 1), outs.split(_TILE_QUERIES, 1), strict=True):
            target.copy_((tile @ keys).softmax(-1) @ values)
    return out
