"""Removes old rows and joins small parts. Stopped at any step, it leaves rows doubled at worst, and never lost."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from tinyomni.store.parts import Parts, newest_masks, parts_among, settings_of

SMALL_PARTS = 8  # fewer are not worth joining
_SMALL_BYTES, _JOINED_BYTES = 4 * 2**20, 16 * 2**20


def drop_rows(parts: Parts, vanished: Collection[str] = ()) -> None:
    """Those of vanished files, and those that a newer row has replaced."""
    names, gone = parts.names(), pa.array(vanished, pa.string())
    ids = list(parts.tables(names, ["id"]))
    for name, table, is_newest in zip(names, ids, newest_masks(ids), strict=True):
        kept = pc.and_not(is_newest, pc.is_in(table["id"].combine_chunks(), gone))
        if not kept.true_count:
            parts.remove(name)
        elif kept.false_count:
            whole = parts.table(name)
            parts.write(name, whole.filter(kept), settings_of(whole))


def compact(parts: Parts, new_names: Iterator[str]) -> None:
    """Only where no row is doubled: a joined part is the newest, so an old row in it would win."""
    sizes = parts.sizes()
    small = [name for name in parts_among(sizes) if sizes[name] < _SMALL_BYTES]
    if len(small) < SMALL_PARTS:
        return
    batches: dict[str, list[list[str]]] = defaultdict(lambda: [[]])
    for name, table in zip(small, parts.tables(small, ["status"]), strict=True):
        alike = batches[json.dumps(settings_of(table), sort_keys=True)]
        if sum(sizes[each] for each in alike[-1]) >= _JOINED_BYTES:
            alike.append([])
        alike[-1].append(name)
    for settings, alike in batches.items():
        for names in (names for names in alike if len(names) > 1):
            parts.write(f"{next(new_names)}.parquet", pa.concat_tables(parts.tables(names)), json.loads(settings))
            for name in names:
                parts.remove(name)
