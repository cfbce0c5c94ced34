"""What one forward pass works on, and the layer interface that keeps state between passes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Protocol

import torch
from torch import Tensor

from tinyomni.model.nn.layers import Rotation
from tinyomni.model.nn.placement import send

State = Sequence[Tensor]  # one layer's tensors, each [slots, ...]
StateShapes = list[tuple[tuple[int, ...], torch.dtype]]  # of one slot


@dataclass(frozen=True)
class Memory:
    """What cross-attention reads."""

    features: Tensor
    attention: Tensor | None = None  # [alignment heads, prompt tokens, frames], to be filled with their weights


@dataclass(frozen=True)
class Span:
    """A stretch of one request's prompt."""

    slot: int
    start: int  # tokens already in the slot
    length: int
    memory: Memory | None = None


@dataclass(frozen=True)
class Run:
    """Neighbouring spans with the same start and length, which make a batch without padding."""

    spans: Sequence[Span]
    slots: Tensor
    start: int
    end: int
    rows: slice

    def of(self, packed: Tensor) -> Tensor:
        """A view [spans, length, ...] of its rows."""
        return packed[self.rows].unflatten(0, (len(self.spans), -1))


@dataclass(frozen=True)
class Prefill:
    """Spans packed end to end."""

    runs: Sequence[Run]
    rotation: Rotation | None

    @classmethod
    def of(cls, spans: Sequence[Span], rotation: Rotation | None, device: torch.device) -> "Prefill":
        runs, row = [], 0
        for (start, length), group in groupby(spans, lambda span: (span.start, span.length)):
            alike = list(group)
            slots, rows = send([span.slot for span in alike], device), slice(row, row + len(alike) * length)
            runs.append(Run(alike, slots, start, start + length, rows))
            row = rows.stop
        return cls(runs, rotation)


@dataclass(frozen=True)
class Decode:
    """One new token for each of the first slots: row i belongs to slot i, so state is never gathered."""

    slots: Tensor  # [rows], counting from 0
    lengths: Tensor  # [rows], tokens already in each slot
    mask: Tensor  # additive [rows, 1, 1, longest + 1]
    rotation: Rotation | None


class Mixer(Protocol):
    """A residual layer that mixes information between a request's tokens."""

    def state_shapes(self, capacity: int) -> StateShapes: ...

    def __call__(self, x: Tensor, step: Prefill | Decode, state: State) -> Tensor: ...
