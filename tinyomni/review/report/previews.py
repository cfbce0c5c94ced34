"""Small copies of the media, which any browser can show, whatever the archive's formats."""

import io
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import av
import numpy as np

from tinyomni.media.encoding import jpeg, pcm, sound_frame
from tinyomni.media.replay import SourceReader
from tinyomni.records.request import SAMPLE_RATE, Clip, Picture
from tinyomni.records.units import MediaError, Sound

PREVIEW_S, MOST_PAGES = 180.0, 8
_PIXELS, _FRAME_PIXELS, _FRAMES_A_SCENE = 480 * 360, 426 * 240, 32
_QUALITY, _BARS = 80, 240
_MILLISECOND = Fraction(1, 1000)


@dataclass
class Preview:
    start: float = 0.0  # the stretch that it covers, on the row's clock
    end: float = 0.0
    files: dict[str, bytes] = field(default_factory=dict)  # by the ending of their names
    levels: list[float] = field(default_factory=list)  # of the sound, from 0 to 1
    problem: str | None = None


def replayer(storage: Mapping[str, Any]) -> SourceReader:
    return SourceReader(_PIXELS, _FRAME_PIXELS, _FRAMES_A_SCENE, storage)


def stretch_of(row: Mapping[str, Any]) -> Preview:
    """Of a long recording, the minutes around its least confident part."""
    first, length = row["range_start"] or 0.0, row["duration_s"] or 0.0
    parts = [part for part in (row["segments"] or []) + (row["scenes"] or []) if part["confidence"] is not None]
    doubtful = min(parts, key=lambda part: part["confidence"])["start"] if parts else first
    start = max(first, min(doubtful - PREVIEW_S / 2, first + length - PREVIEW_S))
    return Preview(start, min(start + PREVIEW_S, first + length))


def fill(preview: Preview, row: Mapping[str, Any], source: SourceReader) -> None:
    start, end = preview.start, preview.end
    stretch = {"range_start": start, "range_end": end} if (row["duration_s"] or 0) > PREVIEW_S else {}
    sound, frames, pages = np.zeros(round((end - start) * SAMPLE_RATE), np.float32), [], 0
    try:
        with closing(source.units({**row, **stretch})) as units:
            for unit in units:
                if isinstance(unit.media, Sound):
                    unit.media.copy_into(sound, start)
                elif isinstance(unit.media, Clip):
                    frames.append((max(0, unit.start - start), unit.media.frames[0]))
                    frames += list(zip(np.array(unit.media.times) - start, unit.media.frames, strict=True))[1:]
                elif unit.role == "scene":
                    frames.append((max(0, unit.start - start), None))
                elif (pages := pages + 1) > MOST_PAGES:
                    break
                elif isinstance(unit.media, Picture):
                    preview.files[f"{pages}.jpg"] = jpeg(unit.media.pixels, _QUALITY)
    except MediaError as error:
        preview.files, preview.problem = {}, str(error)
        return
    shown = [(time, pixels) for time, pixels in frames if pixels is not None and 0 <= time < end - start]
    if shown:
        preview.files["jpg"] = jpeg(shown[len(shown) // 2][1], _QUALITY)
    if has_sound := row["heard_track"] is not None and len(sound) >= _BARS:
        peaks = np.abs(sound[: len(sound) // _BARS * _BARS]).reshape(_BARS, -1).max(1)
        preview.levels = (peaks / (peaks.max() or 1)).tolist()
    if shown or has_sound:
        blank = np.zeros_like(shown[0][1]) if shown else None
        pictures = [(time, blank if pixels is None else pixels) for time, pixels in frames if 0 <= time < end - start]
        preview.files["webm"] = _webm(pictures if shown else [], sound if has_sound else None, end - start)


def _webm(frames: list[tuple[float, Any]], sound: np.ndarray | None, length_s: float) -> bytes:
    with av.open(buffer := io.BytesIO(), "w", "webm") as file:
        packets: list[Any] = []
        if frames:
            height, width, _ = frames[0][1].shape
            quick = {"deadline": "realtime", "cpu-used": "8", "crf": "16", "b": "2M", "g": "10"}
            video = file.add_stream("libvpx", 25, quick, width=width, height=height, time_base=_MILLISECOND)
        if sound is not None:
            audio = file.add_stream("libopus", SAMPLE_RATE, {"b": "24k", "compression_level": "2"}, layout="mono")
            packets += [*audio.encode(sound_frame(pcm(sound))), *audio.encode(None)]
        if frames:
            # The last frame comes again at the end, or a silent film would be shorter than its timeline.
            timed = {
                round(1000 * time): pixels for time, pixels in [(0, frames[0][1]), *frames, (length_s, frames[-1][1])]
            }
            for milliseconds, pixels in sorted(timed.items()):
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
                frame.pts, frame.time_base = milliseconds, _MILLISECOND
                packets += video.encode(frame)
            packets += video.encode(None)
        file.mux(sorted(packets, key=lambda packet: (packet.pts or 0) * packet.time_base))
    return buffer.getvalue()
