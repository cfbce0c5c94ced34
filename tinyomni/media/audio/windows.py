"""Packs a stream of sound into the model's windows. Silence is left out, and sound without a voice is kept apart."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tinyomni.media.audio.voice import BLOCK, VoiceDetector
from tinyomni.records.request import SAMPLE_RATE
from tinyomni.records.units import Gap, Sound, Unit
from tinyomni.records.window import FAINT_VOICE, FRAME, FRAME_S, Window, best_pause, runs

_FRAMES = np.dtype([("samples", "f4", FRAME), ("voice", "f4"), ("bels", "f4"), ("time", "f8")])
_SILENT, _VOICELESS, _SPEECH = range(3)
# The detector misses speech under louder music, so nothing loud is skipped: the model judges it.
_QUIET_BELS, _AUDIBLE_BELS = -4.0, -8.0  # of full scale
_NO_VOICE = 0.03
_MARGIN, _SHORTEST_SILENCE, _SHORTEST_VOICELESS, _SHORTEST_WORD = 15, 25, 250, 5  # in frames
_LOOKAROUND = _SHORTEST_VOICELESS + 2 * _MARGIN


class Windows:
    """Holds little more than one window of each kind."""

    def __init__(self, window_s: float, make_mel: Callable[[np.ndarray], np.ndarray], gaps: list[Gap]) -> None:
        self.limit, self.make_mel, self.gaps = round(window_s / FRAME_S), make_mel, gaps
        self._begin()

    def _begin(self) -> None:
        self.detector = VoiceDetector()
        self.start: float | None = None
        self.count = 0  # samples framed since the start
        self.loose = np.empty(0, np.float32)
        self.frames, self.sorted = np.empty(0, _FRAMES), 0  # the sorted ones stay a while, as context
        self.held = {kind: np.empty(0, _FRAMES) for kind in (_VOICELESS, _SPEECH)}

    def push(self, items: Iterable[Sound | Gap]) -> Iterator[Unit]:
        for item in items:
            if isinstance(item, Gap):
                yield from self.flush()
                self.gaps.append(item)
                continue
            self.start = item.start if self.start is None else self.start
            self.loose = np.concatenate([self.loose, item.samples])
            self._frame(len(self.loose) // BLOCK * BLOCK)
            yield from self._sort(len(self.frames) - _LOOKAROUND)

    def flush(self) -> Iterator[Unit]:
        self.loose = np.pad(self.loose, (0, -len(self.loose) % FRAME))
        self._frame(len(self.loose))
        yield from self._sort(len(self.frames))
        for kind in self.held:
            while len(self.held[kind]):
                yield from self._emit(kind)
        self._begin()

    def _frame(self, count: int) -> None:
        if not count or self.start is None:
            return
        samples, self.loose = self.loose[:count], self.loose[count:]
        frames = np.empty(count // FRAME, _FRAMES)
        frames["samples"] = rows = samples.reshape(-1, FRAME)
        frames["bels"] = np.log10(rows.var(1) + 1e-12)
        frames["voice"] = self.detector(samples) if samples.any() else 0
        frames["time"] = self.start + self.count / SAMPLE_RATE + FRAME_S * np.arange(len(frames))
        self.frames, self.count = np.concatenate([self.frames, frames]), self.count + count

    def _sort(self, end: int) -> Iterator[Unit]:
        if end <= self.sorted:
            return
        frames, kinds = self.frames[self.sorted : end], _kinds(self.frames)[self.sorted : end]
        self.frames, self.sorted = self.frames[max(0, end - _LOOKAROUND) :], min(end, _LOOKAROUND)
        for first, last in runs(kinds == _SILENT):
            self._note_gap(frames[first:last], "silence")
        for kind in self.held:
            self.held[kind] = np.concatenate([self.held[kind], frames[kinds == kind]])
            # Looking past the limit keeps a cut from leaving a scrap of a word as the last window.
            while len(self.held[kind]) > self.limit * 5 // 4:
                yield from self._emit(kind)

    def _emit(self, kind: int) -> Iterator[Unit]:
        held, count = self.held[kind], len(self.held[kind])
        if count > self.limit:
            latest = min(self.limit, count - self.limit // 10)
            count = best_pause(held["voice"], held["bels"], held["time"], self.limit // 2, latest)
        frames, self.held[kind] = held[:count], held[count:]
        if count < _SHORTEST_WORD:
            self._note_gap(frames, "too_short")
            return
        mel = self.make_mel(frames["samples"].ravel())
        window = Window.of(frames["samples"], frames["voice"].copy(), frames["time"].copy(), mel)
        yield Unit("speech", window, float(window.times[0]), float(window.times[-1]) + FRAME_S)

    def _note_gap(self, frames: np.ndarray, reason: str) -> None:
        start, end = float(frames["time"][0]), float(frames["time"][-1]) + FRAME_S
        continues = self.gaps and self.gaps[-1].reason == reason and abs(self.gaps[-1].end - start) < FRAME_S / 2
        self.gaps.append(Gap(self.gaps.pop().start if continues else start, end, reason))


def _kinds(frames: np.ndarray) -> np.ndarray:
    kinds = np.full(len(frames), _SPEECH)
    is_heard = (frames["bels"] > _QUIET_BELS) | ((frames["voice"] >= _NO_VOICE) & (frames["bels"] > _AUDIBLE_BELS))
    for kind, sign, least in (
        (_VOICELESS, frames["voice"] >= FAINT_VOICE, _SHORTEST_VOICELESS),
        (_SILENT, is_heard, _SHORTEST_SILENCE),
    ):
        near = np.convolve(sign, np.ones(2 * _MARGIN + 1))[_MARGIN:-_MARGIN] > 0
        for start, end in runs(~near):
            if end - start >= min(least, len(frames)):
                kinds[start:end] = kind
    for start, end in runs(kinds == _VOICELESS):  # a breath between speech and silence stays with the speech
        if end - start < _SHORTEST_VOICELESS and _SPEECH in kinds[max(0, start - 1) : end + 1]:
            kinds[start:end] = _SPEECH
    return kinds
