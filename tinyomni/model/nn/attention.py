"""Attention over preallocated slots."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from tinyomni.model.nn.layers import Norm, RMSNorm
from tinyomni.model.nn.linear import Linear, Module
from tinyomni.model.nn.placement import Placement
from tinyomni.model.nn.step import Decode, Prefill, State, StateShapes


@dataclass
class SelfAttention:
    norm: Norm
    qkv: Linear
    out: Linear
    kv_heads: int
    head_width: int
    dtype: torch.dtype
    qk_norms: tuple[RMSNorm, RMSNorm] | None = None
    gated: bool = False  # each query head is followed by a gate for its output

    @classmethod
    def grouped(
        cls,
        norm: Norm,
        module: Module,
        on: Placement,
        qk_norms: tuple[RMSNorm, RMSNorm] | None = None,
        gated: bool = False,
    ) -> "SelfAttention":
        qkv = Linear.take(module.q_proj, module.k_proj, module.v_proj, on=on)
        out = Linear.take(module.o_proj, on=on)
        return cls(norm, qkv, out, module.config.num_key_value_heads, module.head_dim, on.dtype, qk_norms, gated)

    def state_shapes(self, capacity: int) -> StateShapes:
        return [((self.kv_heads, capacity, self.head_width), self.dtype)] * 2

    def __call__(self, x: Tensor, step: Prefill | Decode, state: State) -> Tensor:
        projected = self.qkv(self.norm(x)).unflatten(1, (-1, self.head_width))
        q, k, v = projected.tensor_split([-2 * self.kv_heads, -self.kv_heads], 1)
        if self.gated:
            q, gate = q[:, 0::2], q[:, 1::2]
        if self.qk_norms is not None:
            q, k = self.qk_norms[0](q), self.qk_norms[1](k)
        if step.rotation is not None:
            step.rotation.apply_(q)
            step.rotation.apply_(k)
        attended = self._decode(q, k, v, step, state) if isinstance(step, Decode) else _prefill(q, k, v, step, state)
        if self.gated:
            attended.mul_(gate.sigmoid())
        return self.out.plus(attended.flatten(1), x)

    def _decode(self, q: Tensor, k: Tensor, v: Tensor, step: Decode, state: State) -> Tensor:
        keys, values = (cache[: len(q), :, : step.mask.shape[-1]] for cache in state)
        keys[step.slots, :, step.lengths] = k
        values[step.slots, :, step.lengths] = v
        # Heads that share keys go in as several queries, so that the cache is read once.
        grouped = q.unflatten(1, (self.kv_heads, -1))
        return F.scaled_dot_product_attention(grouped, keys, values, step.mask).flatten(1, 2)


def _prefill(q: Tensor, k: Tensor, v: Tensor, step: Prefill, state: State) -> Tensor:
    attended = q.new_empty(q.shape)
    for run in step.runs:
        queries, keys, values, out = (run.of(packed).transpose(1, 2) for packed in (q, k, v, attended))
        for cache, new in zip(state, (keys, values), strict=True):
            cache[run.slots, :, run.start : run.end] = new
        mask = None
        if run.start:
            keys, values = (cache[run.slots, :, : run.end] for cache in state)
            mask = q.new_full((run.end - run.start, run.end), -torch.inf).triu_(run.start + 1)
        out.copy_(F.scaled_dot_product_attention(queries, keys, values, mask, is_causal=mask is None, enable_gqa=True))
    return attended


@dataclass
class CrossAttention:
    norm: Norm
    q: Linear
    kv: Linear
    out: Linear
    memory_shape: tuple[int, int, int]  # heads, length, head width
    dtype: torch.dtype
    alignment_heads: list[tuple[int, int]]  # heads that follow the speech in time: (row in Memory.attention, head)

    def state_shapes(self, capacity: int) -> StateShapes:
        return [(self.memory_shape, self.dtype)] * 2

    def __call__(self, x: Tensor, step: Prefill | Decode, state: State) -> Tensor:
        heads = self.memory_shape[0]
        keys, values = state
        q = self.q(self.norm(x)).unflatten(1, (heads, -1))
        if isinstance(step, Decode):
            attended = F.scaled_dot_product_attention(q[:, :, None], keys[: len(q)], values[: len(q)])
            return self.out.plus(attended.flatten(1), x)
        attended = torch.empty_like(q)
        for run in step.runs:  # span by span: gathering a batch of these long memories costs more than it saves
            for span, queries, out in zip(run.spans, run.of(q), run.of(attended), strict=True):
                if span.start == 0 and span.memory is not None:
                    projected = self.kv(span.memory.features).unflatten(1, (2, heads, -1))
                    keys[span.slot], values[span.slot] = projected.permute(1, 2, 0, 3)
                batch = (queries.transpose(0, 1)[None], keys[None, span.slot], values[None, span.slot])
                out.copy_(F.scaled_dot_product_attention(*batch)[0].transpose(0, 1))
                if span.memory is not None and (weights := span.memory.attention) is not None:
                    for row, head in self.alignment_heads:
                        scores = queries[:, head] @ keys[span.slot, head, : weights.shape[2]].T
                        weights[row, run.start : run.end] = (scores.float() * q.shape[-1] ** -0.5).softmax(-1)
        return self.out.plus(attended.flatten(1), x)
