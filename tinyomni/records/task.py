"""What a run has to do for one file."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tinyomni.records.entry import Entry
from tinyomni.records.result import UnitResult
from tinyomni.records.units import Role


class StoredRow(NamedTuple):
    part: str
    status: str
    source_version: str | None


@dataclass(slots=True)
class FileTask:
    entry: Entry
    old: StoredRow | None = None
    kept_role: Role | None = None  # whose text stays as it is in the old row
    is_retry: bool = False
    results: dict[int, UnitResult] = field(default_factory=dict)  # by unit, from this run or an interrupted one
