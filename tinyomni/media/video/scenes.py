"""Cuts a stream of frames into scenes at shot changes, and picks the frames that the model sees."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image

from tinyomni.records.request import Clip
from tinyomni.records.units import DecodeSettings, Unit

# A frame as upright uint8 RGB, given a width, a height, and whether picking pixels without a filter will do.
Render = Callable[[int, int, bool], np.ndarray]
_Frames = list[tuple[float, np.ndarray]]

MIN_SCENE_S, MAX_SCENE_S = 3.0, 30.0
LOOK_EVERY_S, _KEEP_EVERY_S = 0.25, 1.0
_THUMBNAIL, _SAMPLES_A_SIDE = (32, 24), 6
_CUT_DIFFERENCE = 25  # mean change between thumbnails, in levels of 255
_SAME_SHOT_DIFFERENCE, _SAME_SHOT_SHARE = 20, 0.5  # the share is of the contrast, as all dark shots look alike
_STEADY_MOTION = 3
_CUT_RATIO = 2.0  # a cut stands out from the motion just before it
_BLANK_SIDE, _BLANK_RANGE = 4, 12


class Scenes:
    def __init__(self, settings: DecodeSettings, width: int, height: int) -> None:
        self.frame_count, self.size = settings.scene_frames, settings.frame.fit(width, height)
        self.kept: _Frames = []
        self.previous: _Frames = []  # held until it is sure that enough follows for a scene of its own
        self.ahead: tuple[float, np.ndarray] | None = None  # the thumbnail of the frame that skipping aims at
        self.thumbnail: np.ndarray | None = None
        self.looked, self.motion, self.is_steady = -math.inf, 0.0, False

    def push(self, time: float, render: Render) -> Iterator[Unit]:
        if time < self.looked + LOOK_EVERY_S:
            return
        thumbnail = _thumbnail(render)
        change = self._change(thumbnail)
        is_cut = change > max(_CUT_DIFFERENCE, _CUT_RATIO * self.motion)
        self.motion = change * min(1, 2 * LOOK_EVERY_S / (time - self.looked))  # a skip is not faster motion
        self.is_steady = self.thumbnail is not None and self.motion < _STEADY_MOTION
        self.thumbnail, self.looked = thumbnail, time
        if self.kept and time - self.kept[0][0] >= (MIN_SCENE_S if is_cut else MAX_SCENE_S):
            yield from self._scene(self.previous, self.kept[0][0])
            self.previous, self.kept = self.kept, []
        if not self.kept or is_cut or time >= self.kept[-1][0] + _KEEP_EVERY_S:
            self.kept.append((time, render(*self.size, False)))

    def can_skip_to(self, time: float, render: Render, past_a_cut: bool) -> bool:
        """Whether no scene can begin before this later frame: it is close, or too early, or of the same shot."""
        ahead = time - self.looked
        if not 0 <= ahead <= MIN_SCENE_S:
            return False
        too_early = bool(self.kept) and time < self.kept[0][0] + MIN_SCENE_S
        if ahead < (1.1 * _KEEP_EVERY_S if too_early else 1.5 * LOOK_EVERY_S):
            return True
        if past_a_cut:
            return False
        if self.ahead is None or self.ahead[0] != time:
            self.ahead = time, _thumbnail(render)
        thumbnail = self.ahead[1]
        contrast = float(np.abs(thumbnail - thumbnail.mean((0, 1))).mean())
        return self._change(thumbnail) < min(_SAME_SHOT_DIFFERENCE, 1 + _SAME_SHOT_SHARE * contrast)

    def _change(self, thumbnail: np.ndarray) -> float:
        return 0.0 if self.thumbnail is None else float(np.abs(thumbnail - self.thumbnail).mean())

    def flush(self, end: float) -> Iterator[Unit]:
        frames, cut = self.previous + self.kept, len(self.previous)
        if self.previous and end - self.kept[0][0] < MIN_SCENE_S:
            cut = 0 if end - frames[0][0] <= MAX_SCENE_S else len(frames) // 2
        if frames:
            yield from self._scene(frames[:cut], frames[cut][0])
            yield from self._scene(frames[cut:], end)

    def _scene(self, kept: _Frames, end: float) -> Iterator[Unit]:
        if not kept:
            return
        start, shown = kept[0][0], [(time, frame) for time, frame in kept if not is_blank(frame)]
        if not shown:
            yield Unit("scene", None, start, end)
            return
        count = min(self.frame_count, len(shown))
        times, frames = zip(*(shown[int((i + 0.5) * len(shown) / count)] for i in range(count)), strict=True)
        yield Unit("scene", Clip(np.stack(frames), times), start, end)


def _thumbnail(render: Render) -> np.ndarray:
    samples = render(_THUMBNAIL[0] * _SAMPLES_A_SIDE, _THUMBNAIL[1] * _SAMPLES_A_SIDE, True)
    return np.asarray(Image.fromarray(samples).reduce(_SAMPLES_A_SIDE), np.int16)


def is_blank(frame: np.ndarray) -> bool:
    """One flat colour, but for the grain of tape or film. A model could only invent something about it."""
    blurred = Image.fromarray(frame).reduce(_BLANK_SIDE)
    return all(high - low <= _BLANK_RANGE for low, high in (band.getextrema() for band in blurred.split()))  # type: ignore[operator]
