"""Lines on stderr from a training's first process."""

import time
from dataclasses import dataclass

from accelerate import PartialState

from tinyomni.display import clock, say

_LINE_EVERY_S = 15.0


def tell(text: str) -> None:
    if PartialState().is_main_process:
        say(text)


@dataclass
class Pace:
    noun: str
    total: int
    started: float
    first: int = 0  # done before it started
    told: float = 0.0

    def is_due(self, done: int) -> bool:
        return done == self.total or time.monotonic() - max(self.started, self.told) >= _LINE_EVERY_S

    def note(self, done: int, detail: str = "") -> None:
        if self.is_due(done):
            self.told = time.monotonic()
            left_s = (self.told - self.started) * (self.total - done) / max(1, done - self.first)
            tell(f"{self.noun} {done:,}/{self.total:,}{detail}, ETA {clock(left_s)}")
