"""What passes between the stages, and its form as Ray Data blocks."""

import io
import math
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tinyomni.records.result import UnitResult
from tinyomni.records.units import MediaInfo, Unit

_SCHEMA = pa.schema([("items", pa.large_binary())])


@dataclass(frozen=True)
class Report:
    """A model actor's statistics and warnings. Workers' output is not shown, so it travels with the results."""

    actor: str
    device: str
    busy_s: float  # since the actor started
    warnings: tuple[str, ...]
    answered: int  # units in this block
    suspects: tuple[int, ...]  # for each unit that was left undone because it may kill the actor, its file


@dataclass(frozen=True)
class Message:
    file: int  # the entry's number
    index: int  # within the file. The MediaInfo comes last, so its index is the number of units.
    body: Unit | UnitResult | MediaInfo


def pack(items: Iterable[Any]) -> pa.Table:
    return next(in_blocks(items, math.inf))


def in_blocks(items: Iterable[Any], block_bytes: float) -> Iterator[pa.Table]:
    """Each block is one row, as Ray Data gives a GPU actor no whole blocks but only a fixed number of rows."""
    pickled = io.BytesIO()
    for item in items:
        pickle.dump(item, pickled, pickle.HIGHEST_PROTOCOL)
        if pickled.tell() >= block_bytes:
            yield pa.table([[pickled.getvalue()]], schema=_SCHEMA)
            pickled = io.BytesIO()
    if pickled.tell():
        yield pa.table([[pickled.getvalue()]], schema=_SCHEMA)


def unpack(block: pa.Table) -> list[Any]:
    items = []
    for cell in block["items"]:
        pickled = io.BytesIO(content := cell.as_py())
        while pickled.tell() < len(content):
            items.append(pickle.load(pickled))
    return items
