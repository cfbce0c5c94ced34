"""Video packets to scenes, upright and with square pixels."""

import weakref
from collections.abc import Iterator
from fractions import Fraction
from functools import partial

import av

from tinyomni.media.damage import Damage
from tinyomni.media.video.frames import Renderer, orientation
from tinyomni.media.video.scenes import Scenes
from tinyomni.media.video.skim import Skimmer
from tinyomni.records.units import DecodeSettings, MediaInfo, Unit

_RESTART_S = 1.0  # timestamps that fall back further than this belong to a joined recording


class Footage:
    def __init__(
        self,
        stream: av.VideoStream,
        settings: DecodeSettings,
        info: MediaInfo,
        origin: float,
        start: float,
        stop: float,
    ) -> None:
        self.settings, self.info, self.start, self.stop = settings, info, start, stop
        self.damage = Damage()
        self.skimmer = Skimmer(stream, weakref.proxy(self))  # a cycle would keep the codec's buffers
        self.pixel_aspect = stream.sample_aspect_ratio or Fraction(1)
        self.tick_s, self.frame_s = float(stream.time_base), 1 / float(stream.guessed_rate or 25)
        self.end = start  # the time reached
        self.shift = -origin  # from timestamps to the player's clock
        self.scenes: Scenes | None = None
        self.render = Renderer()

    def push(self, packet: av.Packet) -> Iterator[Unit]:
        if packet.size and self.end < self.stop:
            for frame in self.skimmer.push(packet):
                yield from self._show(frame)

    @property
    def is_steady(self) -> bool:
        return self.scenes is not None and self.scenes.is_steady

    def decode(self, packet: av.Packet) -> list[av.VideoFrame]:
        return self.damage.decode(packet, self.end)

    def can_skip_to(self, frame: av.VideoFrame, past_a_cut: bool) -> bool:
        time, render = self._time_of(frame), partial(self.render, frame)
        if self.scenes is None:
            return time <= self.start
        return self.end >= self.stop or (time < self.stop and self.scenes.can_skip_to(time, render, past_a_cut))

    def _time_of(self, frame: av.VideoFrame) -> float:
        return self.end if frame.pts is None else frame.pts * self.tick_s + self.shift

    def _show(self, frame: av.VideoFrame) -> Iterator[Unit]:
        if frame.key_frame:
            self.damage.note_good_packet()
        time = self._time_of(frame)
        if self.scenes is not None and time < self.end - _RESTART_S:
            self.shift, time = self.shift + self.end - time, self.end
        duration = frame.duration * self.tick_s or self.frame_s
        self.end = max(self.end, min(time + duration, self.stop))
        if time + duration <= self.start or time >= self.stop:
            return
        if self.scenes is None:
            size, (turns, _) = (round(frame.width * self.pixel_aspect), frame.height), orientation(frame)
            self.info.width, self.info.height = size = size[::-1] if turns % 2 else size
            self.scenes = Scenes(self.settings, *size)
        yield from self.scenes.push(max(time, self.start), partial(self.render, frame))

    def flush(self) -> Iterator[Unit]:
        for frame in self.skimmer.flush() if self.end < self.stop else ():
            yield from self._show(frame)
        if self.scenes is not None:
            yield from self.scenes.flush(self.end)
