"""One input of the job, which becomes one row."""

from typing import NamedTuple

# The output's names for `Entry.source`. The first four say which media it is, and the others what is asked of it.
SOURCE_COLUMNS = ("uri", "range_start", "range_end", "audio_track", "expected_language", "prompt")
MEDIA_COLUMNS = SOURCE_COLUMNS[:4]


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
    terms: tuple[str, ...] = ()  # for this row alone, beside the glossary

    def __repr__(self) -> str:
        return f"Entry({self.id!r})"

    @property
    def source(self) -> tuple[str | float | None, ...]:
        return self.uri, self.start, self.end, self.audio_track, self.language, self.prompt

    def source_columns(self) -> dict[str, str | float | None]:
        return dict(zip(SOURCE_COLUMNS, self.source, strict=True))
