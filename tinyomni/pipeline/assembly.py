"""Gathers each file's answers, which arrive in any order, from any actor, and sometimes twice."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tinyomni.media.units import Closing
from tinyomni.pipeline.messages import Message
from tinyomni.work import Answer, Work


@dataclass
class _Pending:
    answers: dict[int, Answer] = field(default_factory=dict)
    closing: Closing | None = None
    units: int | None = None
    covered_s: dict[str, float] = field(default_factory=dict)  # by role, as speech and scenes cover the same time


class Assembly:
    def __init__(self, work: Sequence[Work]) -> None:
        self.unfinished = dict(enumerate(work))
        self._pending: dict[int, _Pending] = {}

    def add(self, message: Message) -> tuple[Work, list[Answer], Closing] | None:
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
        answers = [pending.answers[index] for index in range(pending.units)]
        # A replayed task may have read a newer file.
        pending.closing.has_changed |= any(each.source_version != pending.closing.source_version for each in answers)
        del self._pending[message.file]
        return self.unfinished.pop(message.file), answers, pending.closing

    def begin_again(self) -> None:
        """Unfinished files will be decoded anew. Their answers go along, so that no unit is paid for twice."""
        for file, pending in self._pending.items():
            self.unfinished[file].answers |= pending.answers
        self._pending = {}

    def in_progress(self) -> tuple[float, float]:
        """How much of the unfinished files is done: in seconds of media, and in files."""
        seconds = files = 0.0
        for pending in list(self._pending.values()):
            seconds += max(list(pending.covered_s.values()), default=0)
            files += min(1, len(pending.answers) / pending.units) if pending.units else 0
        return seconds, files
