"""The options of `tinyomni export`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from tinyomni.options import ErrorLimit, Location, Options, Pixels, StorageOptions, option

Kind = Literal["audio", "image", "scene", "joint"]
SUBTITLE_FORMATS = ("srt", "vtt")


def _share(value: Any) -> Any:
    return float(value[:-1]) / 100 if isinstance(value, str) and value.endswith("%") else value


Share = Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)]


Format = Annotated[Literal["srt", "vtt", "webdataset", "nemo", "hf", "sft"], BeforeValidator(lambda v: str(v).lower())]
Kinds = Annotated[list[Kind] | None, BeforeValidator(lambda v: v.split(",") if isinstance(v, str) else v)]


class ExportConfig(Options):
    uri: Location = option(..., "The --out of a run.", None, metavar="URI")
    format: Format = option(..., "What to write.", "Export")
    to: Location = option(..., "A new folder or bucket prefix.", "Export", metavar="URI")
    dry_run: bool = option(False, "Only count what the filters keep.", "Export")
    storage_options: StorageOptions = Field({})

    kinds: Kinds = option(None, "Some of these, with commas between.", "Filters", "all that fit")
    keep_flagged: bool = option(False, "Keep flagged text and damaged files.", "Filters")
    language: str | None = option(None, "Keep speech in this one.", "Filters", "the one expected")
    min_confidence: Share = option(0, "From 0 to 1.", "Filters")
    min_agreement: Share | None = option(None, "With the --second-opinion, from 0 to 1.", "Filters")
    min_duration: float = option(0.5, "Of a clip of speech, in seconds.", "Filters", ge=0.05)
    max_duration: float = option(30, "The same.", "Filters", gt=0, le=600)
    min_rate: float = option(2, "Characters spoken in a second.", "Filters", ge=0)
    max_rate: float = option(30, "The same.", "Filters", gt=0)
    keep_duplicates: bool = option(False, "Keep repeated sound and alike pictures.", "Filters")

    validation: Share = option(0.05, "Its share of the files, such as 5% or 0.05.", "Splits")
    test: Share = option(0, "The same.", "Splits")
    split_by: str | None = option(None, "A manifest column, such as speaker.", "Splits", metavar="COLUMN")

    max_pixels: Pixels = option(1024 * 1024, "Larger images are scaled down.", "Media")
    frame_pixels: Pixels = option(640 * 360, "The same for a video frame.", "Media")
    scene_frames: int = option(8, "The most frames for a scene.", "Media", ge=1, le=32)
    shard_mb: float = option(256, "The size of a shard.", "Media", gt=0, le=1024)
    max_errors: ErrorLimit = option("5%", "Fail if more source files than this cannot be read.", "Media")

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
