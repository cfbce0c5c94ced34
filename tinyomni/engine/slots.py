"""Preallocated state for the requests in flight: KV caches and DeltaNet memories."""

import math

import torch

from tinyomni.engine.limits import Limits, free_bytes
from tinyomni.model.nn.decoder import Decoder


class Slots:
    def __init__(self, decoder: Decoder, capacity: int, limits: Limits) -> None:
        device, layers = decoder.embedding.device, decoder.state_shapes(capacity)
        slot_bytes = sum(math.prod(shape) * dtype.itemsize for layer in layers for shape, dtype in layer)
        self.capacity = capacity  # tokens in each slot
        room = min(free_bytes(device) * limits.memory_share, limits.max_slot_bytes)
        self.count = max(1, min(limits.slots, int(room / slot_bytes)))
        self.states = [
            [torch.empty(self.count, *shape, dtype=dtype, device=device) for shape, dtype in layer] for layer in layers
        ]

    def clear(self, slot: int) -> None:
        # The KV cache too: masking hides a past user's numbers, but not its NaNs.
        torch._foreach_zero_(self._views(slot))

    def move(self, source: int, target: int) -> None:
        torch._foreach_copy_(self._views(target), self._views(source))

    def _views(self, slot: int) -> list[torch.Tensor]:
        return [tensor[slot] for layer in self.states for tensor in layer]
