"""Decodes only the video frames that can matter: keyframes, and those between two that differ or lie far apart."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile, pairwise
from typing import Protocol

import av
from av.video.frame import PictureType

from tinyomni.media.video.scenes import LOOK_EVERY_S, MIN_SCENE_S

# Their keyframes decode alone, as every frame of an intra-only codec does.
_SKIMMABLE = {"h264", "hevc", "vp8", "vp9", "av1", "mpeg1video", "mpeg2video", "mpeg4"}
# Not HEVC, whose "non-reference" frames may be referred to by a higher temporal layer.
_DROPS_UNREFERENCED = {"h264", "mpeg1video", "mpeg2video", "mpeg4"}
_MAX_HELD_BYTES, _MAX_HELD_PACKETS = 64 * 2**20, 4096
_PLAIN_HELD_PACKETS = 64
_STEADY_LOOK_S = 0.49 * MIN_SCENE_S  # the first keyframe this far on is less than a scene away


class FrameConsumer(Protocol):
    @property
    def is_steady(self) -> bool: ...

    def decode(self, packet: av.Packet) -> list[av.VideoFrame]: ...

    def can_skip_to(self, frame: av.VideoFrame, past_a_cut: bool) -> bool: ...


class Skimmer:
    """Holds packets until the next keyframe, looks at that first, and then plays as few of them as it needs."""

    def __init__(self, stream: av.VideoStream, viewer: FrameConsumer) -> None:
        self.codec, self.tick_s, self.viewer = stream.codec_context, float(stream.time_base), viewer
        self.skimming = self.codec.codec.canonical_name in _SKIMMABLE or self.codec.codec.intra_only
        self.held: list[av.Packet] = []
        self.held_bytes = 0
        self.key_pts: int | None = None  # of the first packet held, if that is a keyframe and has been shown

    def push(self, packet: av.Packet) -> Iterator[av.VideoFrame]:
        if self.skimming and packet.is_keyframe and packet.pts is not None and self._is_due(packet.pts):
            if (key := self._decode_alone(packet)) is not None:
                yield from self._play_until_near(key)
                yield key
                self.held, self.held_bytes, self.key_pts = [packet], packet.size, packet.pts
                return
            self.skimming = False  # as with intra refresh, the file's keyframes are not whole pictures
        self.held.append(packet)
        self.held_bytes += packet.size
        most = _MAX_HELD_PACKETS if self.skimming else _PLAIN_HELD_PACKETS
        if len(self.held) >= most or self.held_bytes > _MAX_HELD_BYTES:
            self.skimming = False  # looking ahead would now lose the decoder's state
            yield from self._play()

    def flush(self) -> Iterator[av.VideoFrame]:
        """Plays the rest in full, which gives the true length."""
        yield from self._play()
        yield from self._drain()

    def _is_due(self, pts: int) -> bool:
        # Where all frames are keyframes, going back over a long stretch would cost more than the stride saves.
        stride_s = (
            _STEADY_LOOK_S
            if self.viewer.is_steady and not all(packet.is_keyframe for packet in self.held)
            else LOOK_EVERY_S
        )
        return self.key_pts is None or not 0 <= (pts - self.key_pts) * self.tick_s < stride_s

    def _decode_alone(self, packet: av.Packet) -> av.VideoFrame | None:
        frames: list[av.VideoFrame] = []
        with suppress(av.FFmpegError):
            frames = packet.decode() or self._drain()
        self.codec.flush_buffers()
        whole = frames and frames[0].pict_type in (PictureType.I, PictureType.NONE) and not frames[0].is_corrupt
        return frames[0] if whole else None

    def _play_until_near(self, key: av.VideoFrame) -> Iterator[av.VideoFrame]:
        past_a_cut = _hide_a_cut(self.held)
        if self.viewer.can_skip_to(key, past_a_cut):
            return
        for frame in self.flush():
            yield frame
            if self.viewer.can_skip_to(key, past_a_cut):
                break
        self.codec.flush_buffers()

    def _play(self) -> Iterator[av.VideoFrame]:
        packets, shown = self.held, self.key_pts
        self.held, self.held_bytes, self.key_pts = [], 0, None
        self.codec.skip_frame = "NONREF" if self._are_fleeting(packets) else "DEFAULT"
        frames = (frame for packet in packets for frame in self.viewer.decode(packet))
        return dropwhile(lambda frame: shown is not None and frame.pts is not None and frame.pts <= shown, frames)

    def _are_fleeting(self, packets: list[av.Packet]) -> bool:
        """In a slide show or a screen recording, any one frame may stay up for long, and none can be dropped."""
        times = sorted(packet.pts for packet in packets if packet.pts is not None)
        brief = len(times) == len(packets) and all((b - a) * self.tick_s < LOOK_EVERY_S / 2 for a, b in pairwise(times))
        return brief and self.codec.name in _DROPS_UNREFERENCED

    def _drain(self) -> list[av.VideoFrame]:
        with suppress(av.FFmpegError):
            return self.codec.decode(None)
        return []


def _hide_a_cut(packets: list[av.Packet]) -> bool:
    """A cutaway leaves the keyframes alike, but takes a packet or two that rival a keyframe and dwarf the rest."""
    sizes = sorted((packet.size for packet in packets if not packet.is_keyframe), reverse=True)
    return len(sizes) > 3 and sizes[0] > max(packets[0].size / 2, 2 * sizes[3])
