"""Decides which requests run, and in which slots. It does no tensor work."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from tinyomni.model.head import Prompt
from tinyomni.model.nn.step import Span
from tinyomni.records.request import Request, Result


@dataclass(eq=False)
class Ticket:
    request: Request
    deliver: Callable[[Result], None]


@dataclass(eq=False)
class Generation:
    ticket: Ticket
    prompt: Prompt
    prefilled: int = 0
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)

    @property
    def unread(self) -> int:
        return len(self.prompt.ids) - self.prefilled

    @property
    def longest(self) -> int:
        return len(self.prompt.ids) + self.prompt.max_tokens


class Scheduler:
    """First come, first served. A request's slot is its index in `running`, which never has holes."""

    def __init__(self) -> None:
        self.waiting: deque[Ticket] = deque()
        self.encoded: deque[Generation] = deque()
        self.running: list[Generation] = []

    def __len__(self) -> int:
        return len(self.waiting) + len(self.encoded) + len(self.running)

    @property
    def unread(self) -> int:
        return sum(generation.unread for generation in self.running)

    def next_spans(self, budget: int) -> list[Span]:
        """Up to `budget` prompt tokens. Reading prompts first keeps the decode batch as wide as it can be."""
        spans, left = [], budget
        for slot, generation in enumerate(self.running):
            length = min(generation.unread, left)
            sliver = length < generation.unread and length < budget // 4  # costs more than it gets done
            if length and not sliver:
                spans.append(Span(slot, generation.prefilled, length, generation.prompt.memory))
                left -= length
        return sorted(spans, key=lambda span: (span.start, span.length))  # like spans run as one batch

    def release(self, slots: list[int]) -> list[tuple[int, int]]:
        """Frees slots, and returns the (source, target) moves that fill the holes."""
        moves = []
        for slot in sorted(slots, reverse=True):
            last = self.running.pop()
            if slot < len(self.running):
                self.running[slot] = last
                moves.append((len(self.running), slot))
        return moves

    def restart(self) -> None:
        """Puts everything back in the queue. Decoding is greedy, so only time is lost."""
        self.waiting.extendleft(generation.ticket for generation in reversed([*self.running, *self.encoded]))
        self.running.clear()
        self.encoded.clear()
