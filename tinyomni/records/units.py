"""What decoding a file yields: any number of units, then one MediaInfo."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from tinyomni.records.geometry import Geometry
from tinyomni.records.request import SAMPLE_RATE, Clip, Features, Picture, Speech
from tinyomni.records.window import Window

Kind = Literal["audio", "image", "video"]
Role = Literal["speech", "page", "scene"]


class MediaError(Exception):
    """A file that cannot be used. The message becomes its row's error."""


@dataclass(frozen=True)
class DecodeSettings:
    window_s: float
    mel_bins: int
    picture: Geometry
    frame: Geometry
    scene_frames: int
    av_captions: bool = False
    storage_options: dict[str, Any] = field(default_factory=dict, repr=False)
    sound: Literal["windows", "samples", "none"] = "windows"  # the other two are for copying media out
    footage: bool = True
    features: Features = "whisper"  # the kind of mel that the first head takes


@dataclass(frozen=True, eq=False)
class Sound:
    """Mono samples at 16 kHz, which follow the last ones unless a gap came between."""

    start: float
    samples: np.ndarray

    @property
    def end(self) -> float:
        return self.start + len(self.samples) / SAMPLE_RATE

    def copy_into(self, stretch: np.ndarray, start: float) -> None:
        """As much of it as falls within a stretch of samples that begins at that time."""
        offset = round((self.start - start) * SAMPLE_RATE)
        inside = self.samples[max(0, -offset) : max(0, len(stretch) - offset)]
        stretch[max(0, offset) :][: len(inside)] = inside


@dataclass(frozen=True)
class Unit:
    """One request's worth of a file."""

    role: Role
    media: (
        Window | Sound | Picture | Clip | tuple[Clip | Speech | str, ...] | None  # None: blank, and not for the model
    )
    start: float = 0.0  # seconds on the player's clock
    end: float = 0.0
    language: str | None = None  # these three are the manifest's
    prompt: str | None = None
    terms: tuple[str, ...] = ()
    source_version: str | None = None


@dataclass(frozen=True)
class Gap:
    start: float
    end: float
    reason: str


@dataclass
class MediaInfo:
    """The facts about a file, known once it has been read to its end."""

    kind: Kind | None = None
    duration_s: float | None = None
    width: int | None = None
    height: int | None = None
    timecode: str | None = None
    heard_track: int | None = None
    sound: tuple[float, float] | None = None  # the time that segments and gaps must cover
    gaps: list[Gap] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # why some or all of it could not be read
    has_changed: bool = False  # while it was read
    is_transient: bool = False  # the storage failed, so another run may succeed
    source_version: str | None = None
    decode_s: float = 0.0  # spent reading and decoding, and not waiting for the model
