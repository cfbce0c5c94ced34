"""Gives a scene its sound: frames and audio alternate in blocks of time, each after its time as text."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tinyomni.media.audio.mel import log_mel
from tinyomni.media.video.scenes import MAX_SCENE_S
from tinyomni.records.request import SAMPLE_RATE, Clip, Speech
from tinyomni.records.units import DecodeSettings, Sound, Unit

_INAUDIBLE = 1e-4


class Interleaver:
    """Draws sound only as far as each scene needs, so memory does not depend on how the file is interleaved."""

    def __init__(self, sounds: Iterator[Sound], settings: DecodeSettings) -> None:
        self.sounds, self.settings = sounds, settings
        self.held: deque[Sound] = deque()

    def __call__(self, unit: Unit) -> Unit:
        if not isinstance(clip := unit.media, Clip):
            return unit
        # A slide may stay up for an hour. Its first half minute is as much as any other scene gets.
        end = min(unit.end, unit.start + MAX_SCENE_S)
        edges = np.linspace(unit.start, end, max(1, math.ceil((end - unit.start) / self.settings.window_s)) + 1)
        blocks = np.searchsorted(edges[1:-1], clip.times, "right")
        parts: list[Clip | Speech | str] = []
        for block, (start, end) in enumerate(pairwise(edges)):
            if (shown := blocks == block).any():
                parts.append(Clip(clip.frames[shown], tuple(np.array(clip.times)[shown].tolist())))
            if np.abs(samples := self._between(start, end)).max(initial=0) > _INAUDIBLE:
                parts += [f"<{start:.1f} seconds>", Speech(log_mel(samples, self.settings.mel_bins))]
        return replace(unit, media=tuple(parts))

    def _between(self, start: float, end: float) -> np.ndarray:
        while (not self.held or self.held[-1].start < end) and (sound := next(self.sounds, None)):
            self.held.append(sound)
            while len(self.held) > 1 and self.held[1].start <= start:
                self.held.popleft()
        samples = np.zeros(round((end - start) * SAMPLE_RATE), np.float32)
        for sound in self.held:
            sound.copy_into(samples, start)
        return samples
