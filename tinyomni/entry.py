"""One input of the job, which becomes one row."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    uri: str  # safe to store and print
    location: str = field(repr=False)  # what is opened; it may hold a signature
    start: float | None = None
    end: float | None = None
    audio_track: int | None = None
    language: str | None = None
    prompt: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)

    @property
    def source(self) -> tuple[str | float | None, ...]:
        """The file, which part of it, and what is asked of it."""
        return self.uri, self.start, self.end, self.audio_track, self.language, self.prompt
