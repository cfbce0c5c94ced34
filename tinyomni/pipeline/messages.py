"""What passes between the stages, and its form as Ray Data blocks."""

import pickle
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tinyomni.media.units import Closing, Role, Unit
from tinyomni.text.captions import Caption
from tinyomni.text.speech import Transcript
from tinyomni.window import FRAME_S, Window

_SCHEMA = pa.schema([("item", pa.large_binary())])


@dataclass(frozen=True)
class Answer:
    """A unit whose media has been replaced by the model's result."""

    role: Role
    start: float
    end: float
    length_s: float  # less than from start to end, where a window leaves sound out
    result: Transcript | Caption

    @classmethod
    def to(cls, unit: Unit, result: Transcript | Caption) -> "Answer":
        length_s = len(unit.media) * FRAME_S if isinstance(unit.media, Window) else unit.end - unit.start
        return cls(unit.role, unit.start, unit.end, length_s, result)


@dataclass(frozen=True)
class Report:
    """A model actor's news. Workers' output is not shown, so it travels with the results."""

    actor: str
    device: str
    busy_s: float  # since the actor started
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Message:
    file: int  # the entry's number
    index: int  # within the file. A closing comes last, so its index is the number of units.
    body: Unit | Answer | Closing


def pack(items: Iterable[Any]) -> pa.Table:
    return pa.table([[pickle.dumps(item, pickle.HIGHEST_PROTOCOL) for item in items]], schema=_SCHEMA)


def unpack(block: pa.Table) -> list[Any]:
    return [pickle.loads(cell.as_buffer()) for cell in block["item"]]
