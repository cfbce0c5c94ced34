"""The causal transformer that Qwen3.5, Llama and Whisper's head are all instances of."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from tinyomni.errors import UsageError
from tinyomni.model.nn.layers import FeedForward, Norm, Rotation
from tinyomni.model.nn.linear import Linear, Module, Projection
from tinyomni.model.nn.placement import Placement, send
from tinyomni.model.nn.step import Decode, Mixer, Prefill, Span, State, StateShapes


class Rope:
    """Rotary angles from (time, row, column) positions. Text has the same number on all three axes."""

    def __init__(self, module: Module, on: Placement) -> None:
        if module.rope_type != "default":
            raise UsageError(f"This checkpoint's {module.rope_type} positions are not supported. Use another model.")
        self.frequencies = on.put(module.inv_freq, torch.float32)
        self.axes = torch.zeros(len(self.frequencies), dtype=torch.long, device=on.device)
        for axis, count in enumerate(getattr(module, "mrope_section", [])):
            self.axes[axis : 3 * count : 3] = axis

    def angles(self, positions: Tensor) -> Tensor:
        return positions[:, self.axes] * self.frequencies


def vocabulary(embed: Module, unembed: Module, on: Placement) -> tuple[Tensor, Projection]:
    table = on.put(embed.weight)
    if unembed.weight is embed.weight and on.precision == "fp32":  # a prepacked copy would gain little, and cost 1 GB
        return table, partial(F.linear, weight=table)
    return table, Linear.take(unembed, on=on)


Blocks = Sequence[tuple[Sequence[Mixer], FeedForward]]


@dataclass
class Decoder:
    embedding: Tensor
    blocks: Blocks
    norm: Norm
    unembedding: Projection
    positions: Rope | Tensor  # rotary, or a learned table
    context: int  # the most tokens that a request may hold

    @classmethod
    def rotary(cls, module: Module, blocks: Blocks, norm: Norm, lm_head: Module, on: Placement) -> "Decoder":
        (embedding, unembedding), rope = vocabulary(module.embed_tokens, lm_head, on), Rope(module.rotary_emb, on)
        return cls(embedding, blocks, norm, unembedding, rope, module.config.max_position_embeddings)

    def state_shapes(self, capacity: int) -> list[StateShapes]:
        return [mixer.state_shapes(capacity) for mixers, _ in self.blocks for mixer in mixers]

    def prefill(
        self, x: Tensor, positions: Tensor, spans: Sequence[Span], states: Sequence[State], chosen_rows: list[int]
    ) -> Tensor:
        """Reads packed prompt embeddings into their slots, and returns the chosen rows, ready for `unembedding`."""
        x, rotation = self._locate(x, positions)
        return self._run(x, Prefill.of(spans, rotation, x.device), states, send(chosen_rows, x.device).long())

    def decode(self, inputs: Tensor, longest: int, states: Sequence[State]) -> Tensor:
        """Feeds one token to each of the first slots. inputs is [3, rows]: ids, positions, and tokens held so far."""
        device, (ids, places, filled) = inputs.device, inputs
        x, rotation = self._locate(self.embedding[ids], places[:, None].expand(-1, 3))
        unseen = torch.arange(longest, device=device) > filled[:, None, None, None]
        mask = x.new_zeros(unseen.shape).masked_fill_(unseen, -torch.inf)
        return self._run(x, Decode(torch.arange(len(x), device=device), filled, mask, rotation), states, slice(None))

    def _locate(self, x: Tensor, positions: Tensor) -> tuple[Tensor, Rotation | None]:
        if isinstance(self.positions, Rope):
            return x, Rotation(self.positions.angles(positions), x.dtype)
        return x + self.positions[positions[:, 0]], None

    def _run(self, x: Tensor, step: Prefill | Decode, states: Sequence[State], rows: Tensor | slice) -> Tensor:
        state = iter(states)
        for depth, (mixers, feed_forward) in enumerate(self.blocks, 1):
            for mixer in mixers:
                x = mixer(x, step, next(state))
            if depth == len(self.blocks):
                x = x[rows]  # nothing after this point reaches the state
                if not len(x):
                    return x
            x = feed_forward(x)
        return self.norm(x)
