"""Decode steps as CUDA graphs, so that a step costs one launch and not a thousand."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from tinyomni.engine.slots import Slots
from tinyomni.model.nn.decoder import Decoder
from tinyomni.model.nn.fast import proved, require_close
from tinyomni.model.nn.placement import send

Step = Callable[[], Tensor]
Recorder = Callable[[Step], Step]  # notes a step's work without doing it, and gives the means to replay it

_ROW_STEP, _LENGTH_STEP = 32, 256


class Graphs:
    """One graph for each size of batch and of context, both rounded up. Spare rows compute on free slots."""

    def __init__(self, decoder: Decoder, slots: Slots, record: Recorder) -> None:
        self.decoder, self.slots, self.record = decoder, slots, record
        self.inputs = torch.zeros(3, slots.count, dtype=torch.long, device=decoder.embedding.device)
        self.replays: dict[tuple[int, int], Step] = {}

    @classmethod
    def over_free_slots(cls, decoder: Decoder, slots: Slots) -> "Graphs | None":
        """None where graphs cannot be had, or compute something else than the plain step."""
        if (record := recorder(decoder.embedding.device)) is None:
            return None
        return proved("CUDA graphs", cls(decoder, slots, record)._prove)

    def decode(self, inputs: list[list[int]], longest: int) -> Tensor:
        """As `Decoder.decode`. The result holds until the next call."""
        count = len(inputs[0])
        rows, length = key = bucket(count, longest, self.slots.count, self.slots.capacity)
        self.inputs[:, :rows] = send([values + [0] * (rows - count) for values in inputs], self.inputs.device)
        if key in self.replays:
            return self.replays[key]()[:count]

        def step() -> Tensor:
            return self.decoder.decode(self.inputs[:, :rows], length, self.slots.states)

        hidden = step()  # the real step, which also compiles and tunes all that recording must not
        self.replays[key] = proved("a CUDA graph", lambda: self.record(step)) or step
        return hidden[:count]

    def _prove(self) -> "Graphs":
        count = min(2, self.slots.count)

        def plain(inputs: list[list[int]], longest: int) -> Tensor:
            return self.decoder.decode(send(inputs, self.inputs.device), longest, self.slots.states)

        def three_steps(decode: Callable[[list[list[int]], int], Tensor]) -> list[Tensor]:
            for slot in range(count):
                self.slots.clear(slot)
            tokens = ([100 + 10 * step + row for row in range(count)] for step in range(3))
            return [decode([ids, [n] * count, [n] * count], n + 1).clone() for n, ids in enumerate(tokens)]

        require_close(three_steps(self.decode), three_steps(plain), self.decoder.embedding.dtype)
        return self


def bucket(rows: int, length: int, slots: int, capacity: int) -> tuple[int, int]:
    rounded = 1 << (rows - 1).bit_length() if rows <= _ROW_STEP else math.ceil(rows / _ROW_STEP) * _ROW_STEP
    return min(rounded, slots), min(math.ceil(length / _LENGTH_STEP) * _LENGTH_STEP, capacity)


def recorder(device: torch.device) -> Recorder | None:
    if device.type != "cuda":
        return None
    pool = torch.cuda.graph_pool_handle()  # one graph runs at a time, so all share their temporaries

    def record(step: Step) -> Step:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool, capture_error_mode="thread_local"):
            result = step()

        def replay() -> Tensor:
            graph.replay()
            return result

        return replay

    return record
