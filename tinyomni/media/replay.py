"""Reads a row's file again through the job's decoders, so that tracks, clocks and pictures are those of the row."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from PIL import Image

from tinyomni.catalog.manifest import make_entry
from tinyomni.media.child import DecoderProcess
from tinyomni.records.entry import Entry
from tinyomni.records.geometry import Geometry
from tinyomni.records.units import DecodeSettings, MediaError, MediaInfo, Unit

REPLAY_COLUMNS = ("uri", "range_start", "range_end", "heard_track", "source_version")
CHANGED = "the file has changed since its row was made"


class SourceReader:
    def __init__(self, pixels: int, frame_pixels: int, frames: int, storage: Mapping[str, Any], **what: Any) -> None:
        """`what` is DecodeSettings' `sound` and `footage`."""
        still, moving = (
            Geometry(step, 0, most, Image.Resampling.BICUBIC) for step, most in ((1, pixels), (2, frame_pixels))
        )
        settings = DecodeSettings(30, 0, still, moving, frames, storage_options=dict(storage), sound="samples")
        self.decoder = DecoderProcess(replace(settings, **what))

    def close(self) -> None:
        self.decoder.close()

    def units(self, row: Mapping[str, Any], upcoming: Sequence[Entry] = ()) -> Generator[Unit]:
        """Raises MediaError, even at the end, if they are not from the file that the row describes."""
        for item in self.decoder.decode(entry_of(row), upcoming):
            if item.source_version not in (None, row["source_version"]):
                raise MediaError(CHANGED)
            if not isinstance(item, MediaInfo):
                yield item
            elif item.problems and (item.is_transient or item.has_changed or row["status"] == "ok"):
                raise MediaError(item.problems[0])


def entry_of(row: Mapping[str, Any]) -> Entry:
    return make_entry(row["uri"], start=row["range_start"], end=row["range_end"], track=row["heard_track"])
