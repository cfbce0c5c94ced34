"""The stored form of the pages in _units/. A field that is added needs a default, so that older pages still load."""

import gzip
import hashlib
import json
import zlib
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, TypeAdapter

from tinyomni.records.result import UnitResult
from tinyomni.records.task import FileTask
from tinyomni.storage.folder import Folder
from tinyomni.store.schema import FORMAT_VERSION

UNITS = "_units"
PAGE_SUFFIX = ".json.gz"
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, gzip.BadGzipFile, EOFError, zlib.error)
_UNIT_RESULT = TypeAdapter(UnitResult)


class _Span(BaseModel, from_attributes=True):
    start: float
    end: float


class SavedWord(_Span):
    text: str


class SavedGap(_Span):
    reason: str


class SavedSegment(_Span):
    text: str
    language: str | None = None
    confidence: float | None = None
    flags: list[str] = []
    words: list[SavedWord] | None = None
    second_opinion: tuple[str, float] | None = None
    head: str | None = None


class SavedUnit(_Span):
    role: Literal["speech", "page", "scene"]  # says whether the segments are sentences or a caption
    length_s: float
    source_version: str | None
    segments: list[SavedSegment]
    gaps: list[SavedGap] = []
    sent_on_s: float = 0.0

    def result(self) -> UnitResult:
        return _UNIT_RESULT.validate_python(self.model_dump())


class SavedFile(BaseModel):
    key: str
    id: str | None = None  # format 1 did not store it
    units: dict[int, SavedUnit]


class Page(BaseModel):
    format: int = FORMAT_VERSION
    settings: dict[str, Any]  # that made these units
    files: list[SavedFile]

    @classmethod
    def decode(cls, content: bytes) -> Self:
        return cls.model_validate(decompressed(content))

    def encode(self) -> bytes:
        return gzip.compress(json.dumps(self.model_dump()).encode(), 1)


def decompressed(content: bytes) -> dict[str, Any]:
    return dict(json.loads(gzip.decompress(content)))


def page_names(folder: Folder) -> list[str]:
    return [f"{UNITS}/{name}" for name in folder.sizes(UNITS) if name.endswith(PAGE_SUFFIX) and name[0] != "."]


def file_key(task: FileTask, page_settings: Mapping[str, Any]) -> str:
    """Stored, so it must not change. It takes the page's own settings and not the run's, which may have more."""
    entry = task.entry
    source = (entry.uri, entry.start, entry.end, entry.audio_track, entry.language, entry.prompt)
    identity = (entry.id, source, task.kept_role, json.dumps(page_settings, sort_keys=True))
    return hashlib.sha256(repr(identity).encode()).hexdigest()
