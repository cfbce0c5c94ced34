"""One input of the job, which becomes one row."""

from typing import NamedTuple


class Entry(NamedTuple):  # a job may have millions, and a dataclass is slower to make
    id: str
    uri: str  # safe to store and print
    location: str  # what is opened; it may hold a signature
    start: float | None
    end: float | None
    audio_track: int | None
    language: str | None
    prompt: str | None
    metadata: dict[str, str]

    def __repr__(self) -> str:
        return f"Entry({self.id!r})"

    @property
    def source(self) -> tuple[str | float | None, ...]:
        """The file, which part of it, and what is asked of it."""
        return self.uri, self.start, self.end, self.audio_track, self.language, self.prompt
