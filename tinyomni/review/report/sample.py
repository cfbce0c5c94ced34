"""Chooses the rows that a page shows: the doubtful ones, some of every sort, and a random rest."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tinyomni.store.reading import scan

_DOUBTFUL_SHARE, _SORTED_SHARE = 0.4, 0.3
COLUMNS = ["id", "kind", "status", "error", "flags", "confidence"]


@dataclass(frozen=True)
class Sample:
    rows: list[dict[str, Any]]  # least confident first
    doubtful: int
    sorted: int  # chosen for their status, error, kind or flag
    random: int


def draw(uri: str, overview: pa.Table, size: int, columns: list[str]) -> Sample:
    """`overview` has COLUMNS, for every row."""
    rated = np.flatnonzero(overview["confidence"].is_valid())
    lowest = rated[np.argsort(overview["confidence"].drop_null().to_numpy(), kind="stable")]
    chosen = dict.fromkeys(lowest[: round(_DOUBTFUL_SHARE * size)].tolist())
    doubtful, order = len(chosen), np.random.default_rng(0).permutation(len(overview))
    _fill(chosen, _of_every_sort(overview.take(order), order, size), doubtful + round(_SORTED_SHARE * size))
    of_sorts = len(chosen) - doubtful
    _fill(chosen, iter(order[: 2 * size].tolist()), size)
    is_chosen = pc.field("id").isin(overview["id"].take(list(chosen)).combine_chunks())
    rows = scan(uri, columns, lambda tables: [row for table in tables for row in table.filter(is_chosen).to_pylist()])
    rows.sort(key=lambda row: (row["confidence"] is None, row["confidence"], row["status"] == "ok", row["id"]))
    return Sample(rows, doubtful, of_sorts, len(chosen) - doubtful - of_sorts)


def _fill(chosen: dict[int, None], candidates: Iterator[int], size: int) -> None:
    while len(chosen) < size and (row := next(candidates, None)) is not None:
        chosen[row] = None


def _of_every_sort(shuffled: pa.Table, order: np.ndarray, most: int) -> Iterator[int]:
    """One of each sort, then a second of each, and so on."""
    flags, everyone = shuffled["flags"].combine_chunks(), np.arange(len(shuffled))
    labelled = [(shuffled[name], everyone) for name in ("status", "kind")]
    labelled += [(pc.list_flatten(flags), pc.list_parent_indices(flags).to_numpy())]
    labelled += [(pc.replace_substring_regex(shuffled["error"], r"\d+", ""), everyone)]
    sorts = [
        order[rows[np.flatnonzero(pc.equal(labels, label).fill_null(False))[:most]]].tolist()
        for labels, rows in labelled
        for label in labels.drop_null().unique()[:most]
    ]
    return (rows[turn] for turn in range(most) for rows in sorts if turn < len(rows))
