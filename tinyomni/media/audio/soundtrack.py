"""Audio packets to 16 kHz mono sound on the player's clock."""

from collections.abc import Iterator

import av
import numpy as np
import soxr

from tinyomni.media.damage import Damage
from tinyomni.media.demux import Demuxer
from tinyomni.records.request import SAMPLE_RATE
from tinyomni.records.units import Gap, Sound

_JITTER_S = 0.2  # timestamps may stray this far from the sample count
_GATHER_S = 5
_INVERTED = -0.5  # correlation with the loudest channel
_DEAD = 1e-4  # of the loudest channel's power
_CHANNEL_WEIGHTS = {"FC": 3.0, "LFE": 0.01}  # dialogue is in the centre
# Their time runs on without a break, so a jump in it is a loss. In other formats, it may be an edit or a muted line.
_UNBROKEN_FORMATS = {"mpegts", "mpeg", "ogg", "flac"}
# They hold no times, so what a damaged stretch cost must be told from its bytes.
_UNTIMED_FORMATS = {"mp3", "aac", "loas", "ac3", "eac3", "dts", "amr"}


class Soundtrack:
    def __init__(self, demuxer: Demuxer, start: float, stop: float) -> None:
        self.demuxer, self.format, self.start, self.stop = demuxer, demuxer.format, start, stop
        self.damage = Damage()
        self.end = start  # the time reached
        self.shift = -demuxer.origin  # from timestamps to the player's clock; grows when they jump back
        self.stretch: _Stretch | None = None
        self.good_s, self.good_bytes = 0.0, 0
        self.good_until, self.skipped = 0, 0  # a packet's position, and the bytes that positions leave out

    def push(self, packet: av.Packet) -> Iterator[Sound | Gap]:
        was_failing = self.damage.is_failing
        for frame in self.damage.decode(packet, self.end) if self.end < self.stop else ():
            stretch, stamp = self.stretch, frame.time
            if was_failing and self.format in _UNTIMED_FORMATS and stamp is not None and packet.pos:
                skipped = self.demuxer.locate(packet, packet.pos + self.skipped) - packet.pos
                lost_bytes, self.skipped = packet.pos - self.good_until + skipped - self.skipped, skipped
                lost_s = lost_bytes * self.good_s / max(1, self.good_bytes)
                self.shift, was_failing = self.end + lost_s - stamp, False
            self.good_s += frame.samples / frame.sample_rate
            time = self.end if stamp is None else stamp + self.shift
            if stretch is None or abs(time - self.end) > _JITTER_S or not stretch.take(frame):
                yield from self._turn(frame, time)
                continue
            self.end = stretch.end
            if stretch.fifo.samples > _GATHER_S * stretch.rate:
                yield stretch.drain()
        if not self.damage.is_failing:
            self.good_bytes, self.good_until = self.good_bytes + packet.size, (packet.pos or 0) + packet.size

    def _turn(self, frame: av.AudioFrame, time: float) -> Iterator[Sound | Gap]:
        """Takes a frame that begins the sound, or that breaks with the time or the format so far."""
        has_begun = self.stretch is not None
        if not has_begun and time + frame.samples / frame.sample_rate <= self.start:
            return
        early_s = 0 if has_begun else max(0, self.start - time)
        if has_begun and time < self.end - _JITTER_S:
            self.shift += self.end - time
        yield from self.flush()
        if time > self.end + _JITTER_S:
            if has_begun and self.format in _UNBROKEN_FORMATS:
                self.damage.note_loss(self.end)
            last, self.end = self.end, min(time, self.stop)
            yield Gap(last, self.end, "no_audio" if self.damage.first_s is None else "damaged")
        if self.end < self.stop:
            self.stretch = _Stretch(frame, self.end, early_s, self.stop)
            self.end = self.stretch.end

    def flush(self) -> Iterator[Sound]:
        if self.stretch is not None:
            yield self.stretch.drain(last=True)
            self.stretch = None


class _Stretch:
    """Unbroken audio in one format. Frames are tiny, so FFmpeg gathers them, and Python handles seconds at a time."""

    def __init__(self, frame: av.AudioFrame, start: float, early_s: float, stop: float) -> None:
        self.rate, self.stop = frame.sample_rate, stop
        self.start, self.count = start, -round(early_s * self.rate)  # samples from the start; early ones are dropped
        self.fifo, self.drained = av.AudioFifo(), 0
        self.weights = np.array([_CHANNEL_WEIGHTS.get(channel.name, 1.0) for channel in frame.layout.channels])
        self.to_float = av.AudioResampler("flt")  # interleaved: PyAV cannot list more than seven planes
        self.resampler = soxr.ResampleStream(self.rate, SAMPLE_RATE, 1)
        self.take(frame)

    def take(self, frame: av.AudioFrame) -> bool:
        """False if the frame has another format."""
        frame.pts = None  # or the FIFO would insist on timestamps without jitter
        try:
            self.fifo.write(frame)
        except ValueError:
            return False
        self.count += frame.samples
        self.end = min(self.stop, self.start + self.count / self.rate)
        return True

    def drain(self, last: bool = False) -> Sound:
        mono = np.empty(0, np.float32)
        if (gathered := self.fifo.read()) is not None:
            (converted,) = self.to_float.resample(gathered)
            first = self.count - gathered.samples
            wanted = slice(max(0, -first), max(0, round((self.end - self.start) * self.rate) - first))
            if len(samples := converted.to_ndarray().reshape(converted.samples, -1)[wanted]):
                mono = _mix(samples, self.weights)
        sound = Sound(self.start + self.drained / SAMPLE_RATE, self.resampler.resample_chunk(mono, last))
        self.drained += len(sound.samples)
        return sound


def _mix(samples: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of samples [count, channels], with inverted channels turned back and dead ones left out."""
    channels = np.ascontiguousarray(samples.T)
    if not np.isfinite(channels).all():
        channels = np.nan_to_num(channels, posinf=0, neginf=0)
    if len(channels) == 1:
        return channels[0]
    energies = np.einsum("ij,ij->i", channels, channels)
    loudest = energies.argmax()
    signs = np.where(channels @ channels[loudest] < _INVERTED * np.sqrt(energies * energies[loudest]), -1, 1)
    weights = weights * (energies >= _DEAD * energies[loudest])
    signs *= signs[weights.astype(bool).argmax()]  # the same channel keeps its sign from one call to the next
    return (signs * weights / weights.sum()).astype(np.float32) @ channels
