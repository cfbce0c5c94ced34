"""Batching for a transducer. Windows of like length are encoded together, and many are then decoded in step."""

from collections.abc import Callable

import torch
from torch import Tensor

from tinyomni.engine.failures import describe_problem, failure
from tinyomni.engine.limits import Limits
from tinyomni.engine.scheduler import Ticket
from tinyomni.model.nn.placement import require_working
from tinyomni.model.speech.parakeet import Parakeet
from tinyomni.records.request import Request, Result, Speech

_MOST_PADDING = 0.12  # of a batch's frames


class Batcher:
    def __init__(self, head: Parakeet, limits: Limits) -> None:
        self.head, self.slots = head, limits.slots
        self.usual_frames = self.batch_frames = limits.encode_frames
        self.waiting: list[Ticket] = []
        self.encoded: list[tuple[Ticket, Tensor]] = []

    @property
    def busy(self) -> bool:
        return bool(self.waiting or self.encoded)

    def add(self, request: Request, deliver: Callable[[Result], None]) -> None:
        self.waiting.append(Ticket(request, deliver))

    @torch.inference_mode()
    def step(self) -> None:
        if self.waiting and len(self.encoded) < self.slots:
            self._encode(self._next_batch())
            return
        (tickets, windows), self.encoded = zip(*self.encoded, strict=True), []
        results = self.head.transcribe([ticket.request for ticket in tickets], windows)
        for ticket, result in zip(tickets, results, strict=True):
            ticket.deliver(result)

    def _next_batch(self) -> list[Ticket]:
        """The oldest request, and those nearest to it in length."""
        first = _frames(self.waiting[0])
        batch: list[Ticket] = []
        for ticket in sorted(self.waiting, key=lambda ticket: abs(_frames(ticket) - first)):
            lengths = [*map(_frames, batch), _frames(ticket)]
            padded = len(lengths) * max(lengths)
            if batch and (padded > self.batch_frames or sum(lengths) < (1 - _MOST_PADDING) * padded):
                break
            batch.append(ticket)
        return batch

    def _encode(self, batch: list[Ticket]) -> None:
        try:
            windows = self.head.encode([_speech(ticket) for ticket in batch])
        except Exception as error:
            require_working(self.head.on.device)
            if len(batch) > 1:  # halved until it fits, or until the request at fault is alone
                self.batch_frames = sum(map(_frames, batch)) // 2
                return
            self.batch_frames = self.usual_frames
            self.waiting.remove(batch[0])
            batch[0].deliver(failure(describe_problem(error)))
            return
        self.encoded += zip(batch, windows, strict=True)
        self.waiting = [ticket for ticket in self.waiting if ticket not in batch]


def _speech(ticket: Ticket) -> Speech:
    (speech,) = ticket.request.parts
    assert isinstance(speech, Speech)
    return speech


def _frames(ticket: Ticket) -> int:
    return int(_speech(ticket).mel.shape[1])
