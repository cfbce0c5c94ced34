"""The options of `tinyomni export`."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from tinyomni.config import Location, Pixels

Kind = Literal["audio", "image", "scene", "joint"]
SUBTITLE_FORMATS = ("srt", "vtt")


def _share(value: Any) -> Any:
    return float(value[:-1]) / 100 if isinstance(value, str) and value.endswith("%") else value


Share = Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)]


class ExportConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    uri: Location
    format: Annotated[
        Literal["srt", "vtt", "webdataset", "nemo", "hf", "sft"], BeforeValidator(lambda v: str(v).lower())
    ]
    to: Location
    storage_options: dict[str, Any] = Field({}, repr=False)
    kinds: Annotated[list[Kind] | None, BeforeValidator(lambda v: v.split(",") if isinstance(v, str) else v)] = None
    keep_flagged: bool = False
    language: str | None = None
    min_confidence: Share = 0
    min_agreement: Share | None = None
    min_duration: float = Field(0.5, ge=0.05)
    max_duration: float = Field(30, gt=0, le=600)
    min_rate: float = Field(2, ge=0)
    max_rate: float = Field(30, gt=0)
    keep_duplicates: bool = False
    validation: Share = 0.05
    test: Share = 0
    split_by: str | None = None
    max_pixels: Pixels = 1024 * 1024
    frame_pixels: Pixels = 640 * 360
    scene_frames: int = Field(8, ge=1, le=32)
    shard_mb: float = Field(256, gt=0, le=1024)
    max_errors: Share = 0.05
    dry_run: bool = False

    @property
    def wanted_kinds(self) -> list[Kind]:
        return [kind for kind in self.possible_kinds if kind in (self.kinds or [kind])]

    @property
    def possible_kinds(self) -> list[Kind]:
        kinds: list[Kind] = ["audio", "image", "scene", "joint"]
        return kinds[: {"nemo": 1, "sft": 4}.get(self.format, 3)]

    def choices(self) -> dict[str, Any]:
        """Those that shape a dataset."""
        return self.model_dump(exclude={"uri", "format", "to", "storage_options", "max_errors", "dry_run"})
