"""What a run has to do for one file, and the answers that make up its row."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tinyomni.entry import Entry
from tinyomni.media.units import Role, Unit
from tinyomni.text.captions import Caption
from tinyomni.text.speech import Transcript
from tinyomni.window import FRAME_S, Window


@dataclass(frozen=True)
class Answer:
    """A unit whose media has been replaced by the model's result."""

    role: Role
    start: float
    end: float
    length_s: float  # less than from start to end, where a window leaves sound out
    source_version: str | None
    result: Transcript | Caption

    @classmethod
    def to(cls, unit: Unit, result: Transcript | Caption) -> Answer:
        length_s = len(unit.media) * FRAME_S if isinstance(unit.media, Window) else unit.end - unit.start
        return cls(unit.role, unit.start, unit.end, length_s, unit.source_version, result)


class OldRow(NamedTuple):
    part: str
    status: str
    source_version: str | None


@dataclass(slots=True)
class Work:
    entry: Entry
    old: OldRow | None = None
    kept_role: Role | None = None  # whose text stays as it is in the old row
    is_retry: bool = False
    answers: dict[int, Answer] = field(default_factory=dict)  # by unit, from this run or an interrupted one
