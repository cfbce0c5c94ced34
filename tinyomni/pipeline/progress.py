"""Shows files, media time, rate and ETA: a live bar on a terminal, plain lines anywhere else."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from tinyomni.display import LINE_EVERY_S, clock, eta, say


@dataclass(frozen=True)
class JobProgress:
    total: int
    files: int
    failed: int
    media_s: float
    fraction: float  # of the whole job, counting the finished parts of unfinished files

    def describe(self, elapsed_s: float) -> str:
        fields = [f"{self.files:,}/{self.total:,} files"]
        if self.failed:
            fields.append(f"{self.failed:,} failed")
        if self.media_s:
            fields.append(f"{clock(self.media_s)} of media, {self.media_s / elapsed_s:,.1f}× real time")
        if self.fraction:
            fields.append(f"{self.files / elapsed_s:,.2f} files/s")
            fields.append(eta(elapsed_s, self.fraction, 1 - self.fraction))
        elif not self.media_s:
            fields.append(f"waiting {clock(elapsed_s)} for the first results")
        return ", ".join(fields)


@contextmanager
def show_progress(progress: Callable[[], JobProgress]) -> Iterator[None]:
    started, finished = time.monotonic(), threading.Event()

    def line() -> str:
        return progress().describe(time.monotonic() - started)

    def bar() -> Table:
        grid = Table.grid(padding=(0, 1))
        grid.add_row(ProgressBar(1, progress().fraction, width=8), line())
        return grid

    def print_lines() -> None:
        while not finished.wait(LINE_EVERY_S):
            say(line())

    if sys.stderr.isatty():
        with Live(console=Console(stderr=True), get_renderable=bar, transient=True, redirect_stdout=False):
            yield
    else:
        threading.Thread(target=print_lines, daemon=True).start()
        try:
            yield
        finally:
            finished.set()
    say(line())
