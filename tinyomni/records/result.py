"""The text that the model gave for one unit."""

from dataclasses import dataclass, replace
from typing import Self

from tinyomni.records.request import HeadName
from tinyomni.records.units import Gap, Role, Unit
from tinyomni.records.window import FRAME_S, Window


@dataclass(frozen=True)
class Word:
    start: float
    end: float
    text: str


@dataclass(frozen=True)
class Segment:
    """A sentence of speech, or a caption. A caption's times are its unit's, and are left at 0 here."""

    start: float
    end: float
    text: str
    language: str | None = None
    confidence: float | None = None
    flags: tuple[str, ...] = ()
    words: tuple[Word, ...] | None = None
    second_opinion: tuple[str, float] | None = None  # another head's text, and how well it agrees
    head: HeadName | None = None  # that wrote it; None for a caption


@dataclass(frozen=True)
class UnitResult:
    segments: tuple[Segment, ...] = ()
    gaps: tuple[Gap, ...] = ()  # only those with another reason than that nobody speaks
    error: str | None = None
    sent_on_s: float = 0.0  # of its sound, to the cascade's Whisper
    # `for_unit` fills in the rest.
    role: Role = "speech"
    start: float = 0.0
    end: float = 0.0
    length_s: float = 0.0  # less than from start to end, where a window leaves sound out
    source_version: str | None = None

    def __add__(self, other: Self) -> Self:
        segments, gaps = self.segments + other.segments, self.gaps + other.gaps
        error, sent_on_s = self.error or other.error, self.sent_on_s + other.sent_on_s
        return replace(self, segments=segments, gaps=gaps, error=error, sent_on_s=sent_on_s)

    def for_unit(self, unit: Unit) -> Self:
        length_s = len(unit.media) * FRAME_S if isinstance(unit.media, Window) else unit.end - unit.start
        return replace(
            self, role=unit.role, start=unit.start, end=unit.end, length_s=length_s, source_version=unit.source_version
        )
