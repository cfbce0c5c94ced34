"""Audio and video files, read once from start to end with PyAV."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import av
from av.stream import Disposition
from PIL import Image

from tinyomni.media.audio.mel import MELS
from tinyomni.media.audio.soundtrack import Soundtrack
from tinyomni.media.audio.tracks import choose_track, listen
from tinyomni.media.audio.windows import Windows
from tinyomni.media.demux import Demuxer, open_container
from tinyomni.media.hdr import LINEAR, tone_map
from tinyomni.media.limits import MAX_DURATION_S, MAX_FRAME_PIXELS
from tinyomni.media.source import Source
from tinyomni.media.stills.image import decode_image
from tinyomni.media.truncation import find_truncation
from tinyomni.media.video.footage import Footage
from tinyomni.media.video.interleave import Interleaver
from tinyomni.records.entry import Entry
from tinyomni.records.units import DecodeSettings, Gap, MediaError, MediaInfo, Sound, Unit

_TOO_LONG = f"the recording is longer than the limit of {MAX_DURATION_S // 3600} hours. Give it ranges in a manifest"
_SLACK_S = 0.2


def decode_container(source: Source, entry: Entry, settings: DecodeSettings, info: MediaInfo) -> Iterator[Unit]:
    with source.open() as file, open_container(file) as demuxer:
        if demuxer.format.endswith("_pipe") or demuxer.format == "image2":  # DPX, EXR, TGA
            yield from decode_image(_still(next(demuxer.container.decode(video=0))), settings, info)
            return
        info.timecode = _timecode(demuxer)
        player = _Player(source, demuxer, entry, settings, info)
        if not player.tracks:
            return
        if settings.av_captions and info.kind == "video" and info.heard_track is not None:
            sounds = (sound for _, sound in listen(source, entry, [info.heard_track]))
            yield from map(Interleaver(sounds, settings), player.play())
        else:
            yield from player.play()


class _Samples:
    """In place of the model's windows."""

    def push(self, items: Iterable[Sound | Gap]) -> Iterator[Unit]:
        return (Unit("speech", item, item.start, item.end) for item in items if isinstance(item, Sound))

    def flush(self) -> Iterator[Unit]:
        return iter(())


class _Player:
    def __init__(
        self, source: Source, demuxer: Demuxer, entry: Entry, settings: DecodeSettings, info: MediaInfo
    ) -> None:
        self.demuxer, self.info, self.start = demuxer, info, entry.start or 0.0
        self.limit = self.start + MAX_DURATION_S
        self.stop = min(entry.end or self.limit, self.limit)
        is_for_model = settings.sound == "windows"
        make_mel = partial(MELS[settings.features], bins=settings.mel_bins)
        self.windows = Windows(settings.window_s, make_mel, info.gaps) if is_for_model else _Samples()
        self.tracks: dict[Any, Soundtrack | Footage] = {}
        if self.stop == self.limit and _reaches(source, demuxer, self.limit):
            raise MediaError(_TOO_LONG)
        streams = demuxer.container.streams
        if settings.sound != "none" and (number := choose_track(source, demuxer, entry)) is not None:
            info.kind, info.sound = "audio", (self.start, self.start)
            if self._has_decoder(sound := streams.audio[number]):
                info.heard_track, self.tracks[sound] = number, Soundtrack(demuxer, self.start, self.stop)
            if len(streams.audio) > 1 and entry.audio_track is None:
                info.flags.append("more_audio_tracks")
        if videos := [stream for stream in streams.video if not stream.disposition & Disposition.attached_pic]:
            info.kind, video = "video", videos[0]
            if settings.footage and self._has_decoder(video):
                width, height = video.codec_context.width, video.codec_context.height
                if width * height > MAX_FRAME_PIXELS:
                    raise MediaError(f"a frame has {width}×{height} pixels; the limit is {MAX_FRAME_PIXELS:,}")
                self.tracks[video] = Footage(video, settings, info, demuxer.origin, self.start, self.stop)
        if info.kind is None:
            raise MediaError("the file has no sound and no pictures")

    def _has_decoder(self, stream: av.stream.Stream) -> bool:
        if stream.codec_context is None:
            self.info.problems.append(f"there is no decoder for its {stream.type} format")
        return stream.codec_context is not None

    def play(self) -> Iterator[Unit]:
        tracks = self.tracks.values()
        for packet in self.demuxer.packets(list(self.tracks), self.start, self._note_damage):
            track = self.tracks[packet.stream]
            yield from track.push(packet) if isinstance(track, Footage) else self.windows.push(track.push(packet))
            if track.end >= self.stop and all(each.end >= self.stop for each in tracks):
                break
        for track in tracks:
            yield from track.flush() if isinstance(track, Footage) else self.windows.push(track.flush())
        yield from self.windows.flush()
        self._close(max(track.end for track in tracks))

    def _note_damage(self) -> None:
        for track in self.tracks.values():
            track.damage.note_failure(track.end)

    def _close(self, end: float) -> None:
        info = self.info
        info.duration_s = end - self.start
        for stream, track in self.tracks.items():
            if track.end <= self.start:
                info.problems.append(f"no {stream.type} could be decoded" + (" in that range" if self.start else ""))
            if isinstance(track, Soundtrack):
                info.sound = (self.start, end)
                if track.end < end - _SLACK_S:
                    info.gaps.append(Gap(track.end, end, "damaged" if track.damage.is_failing else "no_audio"))
        if damaged := [track.damage.first_s for track in self.tracks.values() if track.damage.first_s is not None]:
            info.problems.append(f"the file is damaged at {min(damaged):.1f} s")
        if end >= self.limit:
            info.problems.append(_TOO_LONG)
        elif self.start < end < self.stop:
            is_failing = any(track.damage.is_failing for track in self.tracks.values())
            if truncation := find_truncation(self.demuxer, list(self.tracks), end, is_failing):
                info.problems.append(truncation)


def _reaches(source: Source, demuxer: Demuxer, time: float) -> bool:
    """Whether there really is a packet this late. The declared length alone cannot be trusted."""
    if (demuxer.container.duration or 0) / av.time_base <= time:
        return False
    with source.open() as file, open_container(file) as other, suppress(av.FFmpegError):
        other.container.seek(round((other.origin + time) * av.time_base), backward=False)
        packet = next(other.container.demux())
        return packet.pts is not None and packet.pts * packet.time_base >= other.origin + time - _SLACK_S
    return False


def _still(frame: av.VideoFrame) -> Image.Image:
    if "f16" in frame.format.name or "f32" in frame.format.name:  # floating-point pixels are amounts of light
        return Image.fromarray(tone_map(frame.to_ndarray(format="gbrpf32le"), LINEAR))
    return Image.fromarray(frame.to_ndarray(format="rgba"))


def _timecode(demuxer: Demuxer) -> str | None:
    container = demuxer.container
    for tags in (container.metadata, *(stream.metadata for stream in container.streams)):
        if timecode := tags.get("timecode") or tags.get("TIMECODE"):
            return timecode
    if (samples := container.metadata.get("time_reference", "")).isdecimal() and int(samples):  # Broadcast WAV
        minutes, seconds = divmod(int(samples) / container.streams.audio[0].rate, 60)
        return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return None
