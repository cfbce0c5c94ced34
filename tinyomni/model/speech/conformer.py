"""Parakeet's encoder, a FastConformer. Activations are [windows × frames, width], padded to the batch's longest."""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tinyomni.model.nn.layers import FeedForward, LayerNorm
from tinyomni.model.nn.linear import Linear, Module
from tinyomni.model.nn.placement import Placement, has_bf16, send
from tinyomni.records.request import MEL_FRAMES


class Conformer:
    def __init__(self, module: Module, on: Placement) -> None:
        config = module.config
        self.on, self.stride = on, config.subsampling_factor
        # Beside int8 products, bf16 loses nothing more.
        narrow = replace(on, dtype=torch.bfloat16, int8=False) if on.int8 and has_bf16(on.device) else on
        self.subsampling = Subsampling(module.subsampling, module.input_scale, on, narrow)
        longest = torch.empty(1, -(-MEL_FRAMES // self.stride), 0)
        distances = module.encode_positions(longest)[0]
        self.blocks = [ConformerBlock(layer, distances, on, narrow) for layer in module.layers]

    def __call__(self, mels: Sequence[Tensor]) -> list[Tensor]:
        """Each window's [mel frames, bins] → [frames, width]."""
        windows = [self.subsampling(mel) for mel in mels]
        lengths = list(map(len, windows))
        x = pad_sequence(windows, batch_first=True)
        shape, is_padding = x.shape[:2], None
        if min(lengths) < max(lengths):
            is_padding = torch.arange(max(lengths), device=x.device) >= send(lengths, x.device)[:, None]
        x = x.flatten(0, 1)
        for block in self.blocks:
            x = block(x, shape, is_padding)
        return [rows[:length] for rows, length in zip(x.unflatten(0, shape), lengths, strict=True)]


class Subsampling:
    def __init__(self, module: Module, scale: float, on: Placement, narrow: Placement) -> None:
        self.dtype, self.narrow = on.dtype, narrow.dtype
        self.convolutions = [
            (
                _channels_last(narrow.put(layer.weight)),
                narrow.put(layer.bias),
                layer.stride,
                layer.padding,
                layer.groups,
            )
            for layer in module.layers
            if hasattr(layer, "weight")
        ]
        # Its inputs come with the channels last.
        weight = module.linear.weight.unflatten(1, (module.channels, -1)).transpose(1, 2)
        self.project = Linear(scale * weight, scale * module.linear.bias, narrow)

    def __call__(self, mel: Tensor) -> Tensor:
        x = _channels_last(mel.to(self.narrow)[None, None])
        for weight, bias, stride, padding, groups in self.convolutions:
            x = F.conv2d(x, weight, bias, stride, padding, groups=groups)
            if groups == 1:
                x.relu_()
        return self.project(x[0].permute(1, 2, 0).flatten(1)).to(self.dtype)


class ConformerBlock:
    def __init__(self, layer: Module, distances: Tensor, on: Placement, narrow: Placement) -> None:
        activation = layer.self_attn.config.hidden_act
        self.first = _half_feed_forward(layer.norm_feed_forward1, layer.feed_forward1, activation, on)
        self.attention = RelativeAttention(layer.norm_self_att, layer.self_attn, distances, on, narrow)
        self.convolution = Convolution(layer.norm_conv, layer.conv, on)
        self.second = _half_feed_forward(layer.norm_feed_forward2, layer.feed_forward2, activation, on)
        self.norm = LayerNorm(layer.norm_out, on)

    def __call__(self, x: Tensor, shape: torch.Size, is_padding: Tensor | None) -> Tensor:
        x = self.attention(self.first(x), shape, is_padding)
        x = self.convolution(x, shape, is_padding)
        return self.norm(self.second(x))


class RelativeAttention:
    """A score is (query + u) · key + (query + v) · the embedding of the distance between the two."""

    def __init__(self, norm: Module, module: Module, distances: Tensor, on: Placement, narrow: Placement) -> None:
        self.norm, self.heads, self.narrow = LayerNorm(norm, on), len(module.bias_u), narrow.dtype
        self.scale = module.scaling
        self.qkv = Linear.take(module.q_proj, module.k_proj, module.v_proj, on=on)
        self.out = Linear.take(module.o_proj, on=on)
        self.u, self.v = (narrow.put(bias[:, None]) for bias in (module.bias_u, module.bias_v))
        embedded = module.scaling * F.linear(narrow.put(distances), narrow.put(module.relative_k_proj.weight))
        self.distances = embedded.unflatten(1, (self.heads, -1)).transpose(0, 1).contiguous()  # falling through 0

    def __call__(self, x: Tensor, shape: torch.Size, is_padding: Tensor | None) -> Tensor:
        (windows, frames), zero = shape, self.distances.shape[1] // 2
        qkv = self.qkv(self.norm(x)).view(windows * frames, 3, self.heads, -1).permute(1, 2, 0, 3)
        q, k, v = qkv.to(self.narrow, memory_format=torch.contiguous_format)
        by_distance = (q + self.v) @ self.distances[:, zero - frames + 1 : zero + frames].mT
        q, k, v = (each.reshape(self.heads * windows, frames, -1) for each in (q + self.u, k, v))
        # Each query's row begins one column earlier than the last one's.
        width = 2 * frames - 1
        shifted = by_distance.as_strided((len(q), frames, frames), (frames * width, width - 1, 1), frames - 1)
        # Fused attention would need the shifted scores as a copy, and is slower than these products on a CPU.
        scores = torch.add(shifted, q @ k.mT, alpha=self.scale)
        if is_padding is not None:
            scores.unflatten(0, (self.heads, windows)).masked_fill_(is_padding[:, None], -torch.inf)
        attended = (scores.softmax(-1) @ v).view(self.heads, len(x), -1).transpose(0, 1)
        return self.out.plus(attended.to(x.dtype, memory_format=torch.contiguous_format).reshape(x.shape), x)


class Convolution:
    def __init__(self, norm: Module, module: Module, on: Placement) -> None:
        self.norm = LayerNorm(norm, on)
        self.up, self.down = Linear.take(module.pointwise_conv1, on=on), Linear.take(module.pointwise_conv2, on=on)
        taps, bias = torch.nn.utils.fuse_conv_bn_weights(
            module.depthwise_conv.weight, module.depthwise_conv.bias, module.norm.running_mean,
            module.norm.running_var, module.norm.eps, module.norm.weight, module.norm.bias,
        )  # fmt: skip
        self.taps, self.bias, self.padding = on.put(taps[:, :, None]), on.put(bias), (0, module.padding)

    def __call__(self, x: Tensor, shape: torch.Size, is_padding: Tensor | None) -> Tensor:
        gated = F.glu(self.up(self.norm(x))).unflatten(0, shape)
        if is_padding is not None:
            gated.masked_fill_(is_padding[..., None], 0)
        # As a channels-last image one pixel high: conv1d would transpose it, and is many times slower.
        image = gated[:, None].permute(0, 3, 1, 2)
        mixed = F.conv2d(image, self.taps, self.bias, padding=self.padding, groups=len(self.taps))
        return self.down.plus(F.silu(mixed.permute(0, 2, 3, 1).reshape(x.shape), inplace=True), x)


def _half_feed_forward(norm: Module, module: Module, activation: str, on: Placement) -> FeedForward:
    bias = module.linear2.bias
    down = Linear(module.linear2.weight / 2, None if bias is None else bias / 2, on)
    del module.linear2.weight
    return FeedForward(LayerNorm(norm, on), Linear.take(module.linear1, on=on, activation=activation), down)


def _channels_last(x: Tensor) -> Tensor:
    return x.to(memory_format=torch.channels_last)
