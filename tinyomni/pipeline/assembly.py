"""Gathers each file's answers, which arrive in any order, from any actor, and sometimes twice."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tinyomni.entry import Entry
from tinyomni.media.units import Closing
from tinyomni.pipeline.messages import Answer, Message


@dataclass
class _Pending:
    answers: dict[int, Answer] = field(default_factory=dict)
    closing: Closing | None = None
    units: int | None = None
    covered_s: dict[str, float] = field(default_factory=dict)  # by role, as speech and scenes cover the same time


class Assembly:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.unfinished = dict(enumerate(entries))
        self._pending: dict[int, _Pending] = {}

    def add(self, message: Message) -> tuple[Entry, list[Answer], Closing] | None:
        """A file's parts, when this message completes it."""
        if message.file not in self.unfinished:
            return None
        pending = self._pending.setdefault(message.file, _Pending())
        body = message.body
        if isinstance(body, Closing):
            pending.closing, pending.units = body, message.index
        elif isinstance(body, Answer) and message.index not in pending.answers:
            pending.answers[message.index] = body
            pending.covered_s[body.role] = pending.covered_s.get(body.role, 0) + body.length_s
        if pending.closing is None or pending.units is None or len(pending.answers) < pending.units:
            return None
        if any(index not in pending.answers for index in range(pending.units)):
            return None
        del self._pending[message.file]
        return self.unfinished.pop(message.file), [pending.answers[i] for i in range(pending.units)], pending.closing

    def in_progress(self) -> tuple[float, float]:
        """How much of the unfinished files is done: in seconds of media, and in files."""
        seconds = files = 0.0
        for pending in list(self._pending.values()):
            seconds += max(list(pending.covered_s.values()), default=0)
            files += min(1, len(pending.answers) / pending.units) if pending.units else 0
        return seconds, files
