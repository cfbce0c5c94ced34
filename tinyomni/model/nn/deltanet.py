"""Qwen3.5's gated DeltaNet: linear attention with a fixed-size state for each request.

For each head and token, with unit-length q and k:  S ← decay·S;  S ← S + kᵀ·β(v - k·S);  out = q·S.
"""

from importlib.util import find_spec

import torch
import torch.nn.functional as F
from torch import Tensor

from tinyomni.model.nn.fast import FastPath, Kernel, fused
from tinyomni.model.nn.layers import RMSNorm
from tinyomni.model.nn.linear import Linear, Module
from tinyomni.model.nn.placement import Placement
from tinyomni.model.nn.step import Decode, Prefill, State, StateShapes

_CHUNK = 64
_MIN_LOG_DECAY = -30.0  # anything smaller is nothing in float32, and denormal numbers are slow


class DeltaNet:
    def __init__(self, norm: RMSNorm, module: Module, on: Placement) -> None:
        self.norm, self.dtype = norm, on.dtype
        self.key_heads, self.heads = module.num_k_heads, module.num_v_heads
        self.key_width, self.value_width = module.head_k_dim, module.head_v_dim
        self.qkv = Linear.take(module.in_proj_qkv, on=on)
        self.gate = Linear.take(module.in_proj_z, on=on, activation="silu")
        self.rates = Linear.take(module.in_proj_b, module.in_proj_a, on=on)
        self.out = Linear.take(module.out_proj, on=on)
        self.taps = on.put(module.conv1d.weight[:, None])  # [channels, 1, 1, kernel]
        self.decay_scale = -on.put(module.A_log, torch.float32).exp()
        self.decay_bias = on.put(module.dt_bias, torch.float32)
        # q is not scaled by key_width ** -0.5. This norm follows, so the factor moves into its epsilon.
        self.out_norm = RMSNorm(module.norm.weight, module.norm.variance_epsilon * self.key_width, on)

    def state_shapes(self, capacity: int) -> StateShapes:
        channels, _, _, kernel = self.taps.shape
        return [((kernel - 1, channels), self.dtype), ((self.heads, self.key_width, self.value_width), torch.float32)]

    def __call__(self, x: Tensor, step: Prefill | Decode, state: State) -> Tensor:
        histories, memories = state
        normed = self.norm(x)
        qkv = self.qkv(normed)
        write, forget = self.rates(normed).float().chunk(2, 1)
        beta, log_decay = write.sigmoid(), F.softplus(forget + self.decay_bias) * self.decay_scale
        if isinstance(step, Decode):
            q, k, v = self._split(self._convolve(qkv[:, None], histories[: len(x)]).float())
            mixed = _one_token(q, k, v, beta, log_decay, memories[: len(x)]).to(x.dtype)
        else:
            mixed = x.new_empty(len(x), self.heads, self.value_width)
            for run in step.runs:
                history, memory = histories[run.slots], memories[run.slots]
                convolved = self._split(self._convolve(run.of(qkv), history))
                q, k, v = (rows.unflatten(0, (len(memory), -1)) for rows in convolved)
                run.of(mixed).copy_(_many_tokens(q, k, v, run.of(beta), run.of(log_decay), memory))
                histories[run.slots], memories[run.slots] = history, memory
        return self.out.plus(self.out_norm(mixed).flatten(1).mul_(self.gate(normed)), x)

    def _convolve(self, x: Tensor, history: Tensor) -> Tensor:
        """The causal convolution of x [requests, length, channels], which continues from history and updates it."""
        joined = torch.cat([history, x], 1)
        history.copy_(joined[:, x.shape[1] :])
        # As a channels-last image one pixel high: conv1d would transpose it, and is many times slower.
        out = F.conv2d(joined[:, None].permute(0, 3, 1, 2), self.taps, groups=len(self.taps))
        return F.silu(out.permute(0, 2, 3, 1).flatten(0, 2), inplace=True)

    def _split(self, qkv: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        edge = 2 * self.key_heads * self.key_width
        qk = _normalize_(qkv[:, :edge].unflatten(1, (-1, self.key_width)))
        if self.heads != self.key_heads:
            qk = qk.repeat_interleave(self.heads // self.key_heads, 1)
        return qk[:, : self.heads], qk[:, self.heads :], qkv[:, edge:].unflatten(1, (self.heads, -1))


@fused
def _normalize_(x: Tensor) -> Tensor:
    return x.mul_(torch.linalg.vector_norm(x, dim=-1, keepdim=True).float().square_().add_(1e-6).rsqrt_().to(x.dtype))


@fused
def _one_token(q: Tensor, k: Tensor, v: Tensor, beta: Tensor, log_decay: Tensor, memory: Tensor) -> Tensor:
    """Advances memory [rows, heads, key width, value width] in place, by one token for each row."""
    decay = log_decay.clamp(min=_MIN_LOG_DECAY).exp_()[..., None, None]
    recalled, read = (torch.stack([k, q], 2) @ memory).mul_(decay).unbind(2)
    update = (v - recalled).mul_(beta[..., None])
    memory.mul_(decay).addcmul_(k[..., None], update[:, :, None])
    return read.addcmul((q * k).sum(-1, keepdim=True), update)


def _in_chunks(q: Tensor, k: Tensor, v: Tensor, beta: Tensor, log_decay: Tensor, memory: Tensor) -> Tensor:
    """Advances memory [requests, heads, ...] in place over q, k, v [requests, length, heads, width].

    Within a chunk the updates solve one triangular system, so only the chunks run in sequence.
    Matrix products use the activations' precision; decays, the system and the memory stay in float32.
    """
    (requests, length), dtype, memory = q.shape[:2], q.dtype, memory.flatten(0, 1)
    q, k, v, beta, log_decay = map(_chunked, (q, k, v, beta[..., None], log_decay[..., None]))
    since_start = log_decay.cumsum(2)
    between = _decay(since_start - since_start.mT).tril_()
    kq = torch.cat([k, q], 2)
    key_overlap, query_overlap = (kq @ k.mT).float().chunk(2, 2)
    system = key_overlap.mul_(between).mul_(beta)
    solve = torch.linalg.solve_triangular(system, torch.diag_embed(beta[..., 0]), upper=False, unitriangular=True)
    solve, attention = solve.to(dtype), query_overlap.mul_(between).to(dtype)
    from_start = _decay(since_start)
    kq.unflatten(2, (2, _CHUNK)).mul_(from_start[:, :, None].to(dtype))
    to_end = (k * between[:, :, -1, :, None].to(dtype)).mT

    out = v.new_empty(v.shape)
    for chunk in range(len(out)):
        recalled, read = (kq[chunk] @ memory.to(dtype)).chunk(2, 1)
        updates = solve[chunk] @ (v[chunk] - recalled)
        torch.add(read, attention[chunk] @ updates, out=out[chunk])
        memory.mul_(from_start[chunk, :, -1:]).add_(to_end[chunk] @ updates)
    return out.unflatten(1, (requests, -1)).permute(1, 0, 3, 2, 4).flatten(1, 2)[:, :length]


def _flash_linear_attention() -> Kernel | None:
    if find_spec("fla") is None:
        return None
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule

    def in_chunks(q: Tensor, k: Tensor, v: Tensor, beta: Tensor, log_decay: Tensor, memory: Tensor) -> Tensor:
        out, final = chunk_gated_delta_rule(
            q, k, v, g=log_decay, beta=beta.to(q.dtype), scale=1.0, initial_state=memory, output_final_state=True
        )
        memory.copy_(final)
        return out

    return in_chunks


_many_tokens = FastPath("flash-linear-attention", _in_chunks, _flash_linear_attention)


def _chunked(x: Tensor) -> Tensor:
    """[requests, length, heads, width] → [chunks, requests × heads, _CHUNK, width]."""
    if short := -x.shape[1] % _CHUNK:  # zero rows change nothing
        x = F.pad(x, (0, 0, 0, 0, 0, short))
    return x.unflatten(1, (-1, _CHUNK)).permute(1, 0, 3, 2, 4).flatten(1, 2)


def _decay(log: Tensor) -> Tensor:
    return log.clamp(_MIN_LOG_DECAY, 0).exp_()
