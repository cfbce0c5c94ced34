"""The numbers behind the page's two bar charts."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tinyomni.display import clock, count

COLUMNS = ["confidence", "run_id", "processed_at"]
_CONFIDENCE_BARS, _THROUGHPUT_BARS, _LOW = 20, 30, 0.5


@dataclass(frozen=True)
class Plot:
    bars: list[tuple[float, str, bool]]  # a height, its words, and whether it is a warning
    ticks: list[str]
    note: str

    @property
    def top(self) -> float:
        return max(height for height, _, _ in self.bars)


def confidence_plot(overview: pa.Table) -> Plot | None:
    if not len(values := overview["confidence"].drop_null().to_numpy()):
        return None
    counts, edges = np.histogram(values, _CONFIDENCE_BARS, (0, 1))
    bars = [
        (float(files), f"{low:.2f} to {high:.2f}: {count(int(files), 'file')}", bool(high <= _LOW))
        for files, low, high in zip(counts, edges, edges[1:], strict=False)
    ]
    note = f"Files by their least confident part. The median is {np.median(values):.2f}."
    return Plot(bars, ["0", "0.25", "0.5", "0.75", "1"], note)


def throughput_plot(overview: pa.Table, runs: list[dict[str, Any]]) -> Plot | None:
    """The runs are laid end to end, without the nights between them."""
    timed = overview.select(["run_id", "processed_at"]).drop_null()
    if not len(timed):
        return None
    encoded = timed["run_id"].combine_chunks().dictionary_encode()
    ids, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    times = pc.cast(timed["processed_at"], pa.int64()).to_numpy() / 1e6
    recorded = {run["run_id"]: datetime.fromisoformat(run["started_at"]).timestamp() for run in runs}
    starts, ends = np.array([recorded.get(id_, np.inf) for id_ in ids]), np.zeros(len(ids))
    np.minimum.at(starts, codes, times)
    np.maximum.at(ends, codes, times)
    order, offsets = np.argsort(starts), np.zeros(len(ids))
    offsets[order] = np.append(0, (ends - starts)[order].cumsum()[:-1])
    total_s = max(1.0, float((ends - starts).sum()))
    bins = min(_THROUGHPUT_BARS, max(4, round(total_s / 60)))  # rows come in bursts
    counts, edges = np.histogram((times - starts[codes] + offsets[codes]).clip(0, total_s), bins, (0, total_s))
    rates = counts * 60 * bins / total_s
    bars = [
        (rate, f"From {clock(at)}: {rate:,.1f} files a minute", False) for rate, at in zip(rates, edges, strict=False)
    ]
    note = f"Files a minute over {count(len(ids), 'run')}, start-up included. The mean is {rates.mean():,.1f}."
    return Plot(bars, [clock(total_s * quarter / 4) for quarter in range(5)], note)
