"""Numbers, text and progress as they are shown to a person."""

import re
import sys
import time
from collections.abc import Callable

LINE_EVERY_S = 15.0


def clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60:,}:{minutes % 60:02}:{second:02}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """One line with no control characters, through which a file name or caption could drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def eta(elapsed_s: float, done: float, left: float) -> str:
    return f"ETA {clock(elapsed_s * max(0, left) / done)}"


class Progress:
    """Lines such as "Step 20/100, ETA 0:01:00": one now and then, and one at the end."""

    def __init__(self, noun: str, total: int, done_before: int = 0, write: Callable[[str], None] = say) -> None:
        self.noun, self.total, self.done_before, self.write = noun, total, done_before, write
        self.started = self.written_at = time.monotonic()

    def is_due(self, done: int) -> bool:
        return done == self.total or time.monotonic() - self.written_at >= LINE_EVERY_S

    def note(self, done: int, detail: str = "") -> None:
        if self.is_due(done):
            self.written_at = time.monotonic()
            left = eta(self.written_at - self.started, max(1, done - self.done_before), self.total - done)
            self.write(f"{self.noun} {done:,}/{self.total:,}{detail}, {left}")
