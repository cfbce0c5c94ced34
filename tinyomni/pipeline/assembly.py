"""Gathers each file's results, which arrive in any order, from any actor, and sometimes twice."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tinyomni.pipeline.messages import Message
from tinyomni.records.result import UnitResult
from tinyomni.records.task import FileTask
from tinyomni.records.units import MediaInfo


@dataclass
class _Pending:
    results: dict[int, UnitResult] = field(default_factory=dict)
    info: MediaInfo | None = None
    units: int | None = None
    covered_s: dict[str, float] = field(default_factory=dict)  # by role, as speech and scenes cover the same time


class Assembly:
    def __init__(self, tasks: Sequence[FileTask]) -> None:
        self.unfinished = dict(enumerate(tasks))
        self._pending: dict[int, _Pending] = {}

    def add(self, message: Message) -> tuple[FileTask, list[UnitResult], MediaInfo] | None:
        """A file's parts, when this message completes it."""
        if message.file not in self.unfinished:
            return None
        pending = self._pending.setdefault(message.file, _Pending())
        body = message.body
        if isinstance(body, MediaInfo):
            pending.info, pending.units = body, message.index
        elif isinstance(body, UnitResult) and message.index not in pending.results:
            pending.results[message.index] = body
            pending.covered_s[body.role] = pending.covered_s.get(body.role, 0) + body.length_s
        if pending.info is None or pending.units is None or len(pending.results) < pending.units:
            return None
        if any(index not in pending.results for index in range(pending.units)):
            return None
        results = [pending.results[index] for index in range(pending.units)]
        # A replayed task may have read a newer file.
        pending.info.has_changed |= any(each.source_version != pending.info.source_version for each in results)
        del self._pending[message.file]
        return self.unfinished.pop(message.file), results, pending.info

    def begin_again(self) -> None:
        """Unfinished files will be decoded anew. Their results go along, so that no unit is done twice."""
        for file, pending in self._pending.items():
            self.unfinished[file].results |= pending.results
        self._pending = {}

    def in_progress(self) -> tuple[float, float]:
        """How much of the unfinished files is done: in seconds of media, and in files."""
        seconds = files = 0.0
        for pending in list(self._pending.values()):
            seconds += max(list(pending.covered_s.values()), default=0)
            files += min(1, len(pending.results) / pending.units) if pending.units else 0
        return seconds, files
