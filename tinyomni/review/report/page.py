"""Writes the page and its previews. It needs no server and no network."""

import hashlib
import os
from base64 import b64encode
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from importlib.resources import files
from queue import Empty, SimpleQueue
from typing import Any

import jinja2

from tinyomni.display import clock, count
from tinyomni.media.replay import REPLAY_COLUMNS
from tinyomni.review.report import plots, previews, sample
from tinyomni.review.status import COLUMNS, summarize
from tinyomni.storage.locations import storage_options
from tinyomni.storage.unfinished import CARD, DATA, Destination, filling, require_outside
from tinyomni.store.parts import open_parts
from tinyomni.store.reading import read
from tinyomni.store.runs import past_runs

PAGE, _MARK = "index.html", "_report"
_SHOWN_COLUMNS = [
    *sample.COLUMNS,
    *REPLAY_COLUMNS,
    "duration_s",
    "width",
    "height",
    "segments",
    "scenes",
    "pages",
    "gaps",
]
_MOST_DECODERS = 8
_Shown = tuple[int, dict[str, Any], previews.Preview]


def write_report(
    uri: str, to: str, size: int = 200, with_media: bool = True, storage: Mapping[str, Any] | None = None
) -> str:
    """Gives the page's location."""
    require_outside(to, uri)
    with storage_options(storage):
        overview, parts = read(uri, list({*COLUMNS, *sample.COLUMNS, *plots.COLUMNS})), open_parts(uri)
        status = summarize(parts.uri, overview, past_runs(parts))
        drawn = sample.draw(uri, overview, size, _SHOWN_COLUMNS)
        shown = [(number, row, previews.stretch_of(row)) for number, row in enumerate(drawn.rows)]
        charts = {
            "Confidence": plots.confidence_plot(overview),
            "Throughput": plots.throughput_plot(overview, status["runs"]),
        }
        with filling(to, [PAGE, _MARK], replaces=_MARK) as folder:
            if with_media:
                _write_previews(folder, [each for each in shown if each[1]["status"] != "error"], storage or {})
            page = _render(status=status, sample=drawn, shown=shown, charts=charts)
            folder.put({PAGE: page.encode(), _MARK: b""})
            folder.remove(CARD)
    return f"{folder.uri}/{PAGE}"


def _write_previews(folder: Destination, shown: Sequence[_Shown], storage: Mapping[str, Any]) -> None:
    waiting: SimpleQueue[_Shown] = SimpleQueue()
    for each in shown:
        waiting.put(each)

    def work() -> None:
        with closing(previews.replayer(storage)) as source:
            while True:
                try:
                    number, row, preview = waiting.get_nowait()
                except Empty:
                    return
                previews.fill(preview, row, source)
                folder.put({f"{DATA}/{number}.{ending}": content for ending, content in preview.files.items()})
                preview.files = dict.fromkeys(preview.files, b"")

    workers = min(_MOST_DECODERS, os.process_cpu_count() or 1, len(shown))
    with ThreadPoolExecutor(workers or 1) as threads:
        for future in [threads.submit(work) for _ in range(workers)]:
            future.result()


def _render(**facts: Any) -> str:
    here = files(__package__)
    template, style, script = ((here / f"page.{ending}").read_text("utf-8") for ending in ("html", "css", "js"))
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"count": count, "clock": _short_clock, "number": "{:,.0f}".format}
    return environment.from_string(template).render(
        facts,
        style=style,
        script=script,
        script_digest=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=DATA,
        most_pages=previews.MOST_PAGES,
        today=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    )


def _short_clock(seconds: float) -> str:
    return clock(int(seconds)).removeprefix("0:").removeprefix("0") if seconds < 3600 else clock(int(seconds))
