"""A window of sound: frames of 20 ms, not always from one stretch of the recording."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

FRAME_S, FRAME = 0.02, 320  # and its samples
FAINT_VOICE, SURE_VOICE = 0.2, 0.5
_PAUSE_FRAMES = 20  # longer than the closure of a consonant
_JOIN_BONUS, _LATENESS_BONUS, _COST_OF_A_BEL = 0.5, 0.15, 0.1


@dataclass(frozen=True, eq=False)
class Window:
    levels: np.ndarray  # int16 [frames, FRAME]
    step: float  # the size of one level, which spreads the window's own range over all 16 bits
    voice: np.ndarray  # for each frame, the probability that someone speaks
    times: np.ndarray  # each frame's start on the player's clock
    mel: np.ndarray | None = None  # for the first head, where the decoder has made it

    @classmethod
    def of(cls, frames: np.ndarray, voice: np.ndarray, times: np.ndarray, mel: np.ndarray | None = None) -> "Window":
        step = float(np.abs(frames).max()) / 32767 or 1.0
        return cls((frames / step).round().astype(np.int16), step, voice, times, mel)

    @property
    def samples(self) -> np.ndarray:
        return self.levels.ravel() * np.float32(self.step)

    def __len__(self) -> int:
        return len(self.times)

    @property
    def voice_s(self) -> float:
        return float((self.voice >= SURE_VOICE).sum()) * FRAME_S

    @property
    def stretches(self) -> list[tuple[float, float]]:
        return [(float(times[0]), float(times[-1]) + FRAME_S) for times in np.split(self.times, joins(self.times))]

    @property
    def has_inner_pause(self) -> bool:
        middle = self.voice[len(self) // 4 : 3 * len(self) // 4]
        return any(end - start >= _PAUSE_FRAMES for start, end in runs(middle < SURE_VOICE))

    def halves(self) -> tuple["Window", "Window"]:
        cut = self.pause_between(len(self) // 4, 3 * len(self) // 4)
        return self.part(0, cut), self.part(cut, len(self))

    def pause_between(self, first: int, last: int) -> int:
        return best_pause(self.voice, self._bels, self.times, min(first, last), last)

    @cached_property
    def _bels(self) -> np.ndarray:
        return np.log10(self.levels.var(1) + 1)

    def part(self, start: int, end: int) -> "Window":
        return Window(self.levels[start:end], self.step, self.voice[start:end], self.times[start:end])


def joins(times: np.ndarray) -> np.ndarray:
    """The frames that follow something left out."""
    return np.flatnonzero(np.diff(times) > 1.5 * FRAME_S) + 1


def runs(mask: np.ndarray) -> list[list[int]]:
    """The start and end of each run of true values."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def best_pause(voice: np.ndarray, bels: np.ndarray, times: np.ndarray, first: int, last: int) -> int:
    """The frame from first to last at which a cut is least likely to hit a word. Later is better: it fills windows."""
    cost = np.pad(voice + _COST_OF_A_BEL * bels.clip(bels.max() - 4), _PAUSE_FRAMES // 2, "edge")
    cost = np.convolve(cost, np.full(_PAUSE_FRAMES, 1 / _PAUSE_FRAMES), "valid")
    cost[joins(times)] -= _JOIN_BONUS
    return first + int((cost[first : last + 1] - np.linspace(0, _LATENESS_BONUS, last + 1 - first)).argmin())
