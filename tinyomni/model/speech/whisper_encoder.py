"""Whisper's encoder, which both ways of hearing share."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import torch
import torch.nn.functional as F
from torch import Tensor

from tinyomni.model.nn.encoder import EncoderLayer, encode
from tinyomni.model.nn.layers import FeedForward, LayerNorm
from tinyomni.model.nn.linear import Linear, Module
from tinyomni.model.nn.placement import Placement, send
from tinyomni.model.speech.padding import Thinning, thinning
from tinyomni.records.request import MEL_FRAMES, Speech


class WhisperEncoder:
    def __init__(self, module: Module, on: Placement, thin_padding: bool = False) -> None:
        config = module.config
        self.on, self.width, self.thin_padding = on, config.d_model, thin_padding
        self.convolutions = [(on.put(c.weight), on.put(c.bias), c.stride) for c in (module.conv1, module.conv2)]
        self.positions = on.put(module.embed_positions.weight)
        self.layers = [
            EncoderLayer(*self_attention(layer, on), config.encoder_attention_heads, feed_forward(layer, config, on))
            for layer in module.layers
        ]
        self.norm = LayerNorm(module.layer_norm, on)
        self._kept: WeakKeyDictionary[Speech, Tensor] = WeakKeyDictionary()

    def __call__(self, windows: Sequence[Speech]) -> list[Tensor]:
        """Each window's features [1500, width]."""
        new = [window for window in windows if window not in self._kept]
        features = dict(zip(new, self._encode(new), strict=True)) if new else {}
        # Copied, as one slow window would keep its whole batch in memory.
        self._kept.update({window: rows.clone() for window, rows in features.items() if window.is_reused})
        return [self._kept[window] if window.is_reused else features[window] for window in windows]

    def _encode(self, windows: Sequence[Speech]) -> Tensor:
        x = torch.stack([padded_mel(window, self.on.device) for window in windows]).to(self.on.dtype)
        for weight, bias, stride in self.convolutions:
            x = F.gelu(F.conv1d(x, weight, bias, stride, padding=1))
        x = x.mT.contiguous().add_(self.positions)
        if self.thin_padding:
            return self._encode_thinned(x, [thinning(window, x.device) for window in windows])
        return self.norm(encode(self.layers, x.flatten(0, 1), [x.shape[1]] * len(x))).view_as(x)

    def _encode_thinned(self, x: Tensor, plans: Sequence[Thinning]) -> Tensor:
        kept = torch.cat([rows[plan.kept] for rows, plan in zip(x, plans, strict=True)])
        lengths, log_weights = [len(plan.kept) for plan in plans], torch.cat([plan.log_weights for plan in plans])
        features = self.norm(encode(self.layers, kept, lengths, log_weights=log_weights)).split(lengths)
        return torch.stack([rows[plan.stand_ins] for rows, plan in zip(features, plans, strict=True)])


def padded_mel(window: Speech, device: torch.device) -> Tensor:
    mel = send(window.mel, device)
    return F.pad(mel, (0, MEL_FRAMES - mel.shape[1]), mode="replicate")


def self_attention(layer: Module, on: Placement) -> tuple[LayerNorm, Linear, Linear]:
    attention = layer.self_attn
    qkv = Linear.take(attention.q_proj, attention.k_proj, attention.v_proj, on=on)
    return LayerNorm(layer.self_attn_layer_norm, on), qkv, Linear.take(attention.out_proj, on=on)


def feed_forward(layer: Module, config: Module, on: Placement) -> FeedForward:
    return FeedForward.plain(layer.final_layer_norm, layer.fc1, layer.fc2, config.activation_function, on)
