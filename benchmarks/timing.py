"""What all the benchmarks share: a clock and a row of the table."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Row:
    work: str
    ours_s: float
    peer: str
    peer_s: float
    note: str = ""

    def __str__(self) -> str:
        cells = [self.work, f"{self.ours_s:.3g}", self.peer, f"{self.peer_s:.3g}", f"{self.peer_s / self.ours_s:.2f}×"]
        return f"| {' | '.join([*cells, self.note])} |"


def timed[T](work: Callable[[], T]) -> tuple[float, T]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    """The fastest of the repeats."""
    return min(timed(work)[0] for _ in range(repeats))
