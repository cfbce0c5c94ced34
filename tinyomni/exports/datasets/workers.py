"""A dataset's two passes. Media is cut into packs; once duplicates are known, shards are made from the packs."""

import hashlib
import io
from collections.abc import Iterator
from functools import cached_property
from itertools import count, groupby
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tinyomni.exports.config import ExportConfig
from tinyomni.exports.datasets.cutting import Cut, cuts
from tinyomni.exports.datasets.duplicates import perceptual_hash, sound_hash
from tinyomni.exports.datasets.layouts import LAYOUTS, SAMPLES
from tinyomni.media.encoding import jpeg, pcm, sound_file
from tinyomni.media.replay import SourceReader, entry_of
from tinyomni.records.units import MediaError
from tinyomni.storage.locations import storage_options
from tinyomni.storage.parquet import ParquetReader
from tinyomni.storage.unfinished import DATA, Destination

PACKS = f"{DATA}/_packs"
OUTCOMES = pa.schema(
    [
        ("number", pa.int64()),
        ("pack", pa.string()),
        ("bytes", pa.int64()),
        ("fingerprint", pa.binary()),
        ("error", pa.string()),
    ]
)
_PACK_BYTES = 32 * 2**20
_SHORT_NAMES = {"id": "source_id", "uri": "source_uri"}


class CutWorker:
    def __init__(self, config: ExportConfig, location: str) -> None:
        self.config, self.location = config, location

    @cached_property
    def replayer(self) -> SourceReader:
        config, kinds = self.config, set(self.config.wanted_kinds)
        what = {
            "sound": "samples" if kinds & {"audio", "joint"} else "none",
            "footage": bool(kinds & {"scene", "joint"}),
        }
        return SourceReader(config.max_pixels, config.frame_pixels, config.scene_frames, config.storage_options, **what)

    def __call__(self, samples: pa.Table) -> pa.Table:
        """Run again, it writes the same packs. Gives each sample's outcome."""
        files = [list(rows) for _, rows in groupby(samples.to_pylist(), lambda sample: sample["id"])]
        entries, outcomes = [entry_of(rows[0]) for rows in files], {}
        with storage_options(self.config.storage_options):
            packer = _Packer(Destination(self.location), files[0][0]["number"])
            for place, rows in enumerate(files):
                try:
                    for cut in cuts(rows, self.replayer.units(rows[0], entries[place + 1 :])):
                        outcomes[cut.sample["number"]] = self._outcome(cut, packer)
                except MediaError as error:
                    outcomes |= {row["number"]: {"error": str(error)} for row in rows}
            packer.flush()
        return pa.Table.from_pylist([{"number": number} | each for number, each in outcomes.items()], OUTCOMES)

    def _outcome(self, cut: Cut, packer: _Packer) -> dict[str, Any]:
        if not cut.is_whole:
            return {"error": "the file holds nothing at that place"}
        sample, levels = cut.sample, None if cut.sound is None else pcm(cut.sound)
        place = (sample["id"], sample["kind"], sample["index"] if sample["start"] is None else sample["start"])
        record = sample | {new: sample[old] for old, new in _SHORT_NAMES.items()}
        record |= {"key": hashlib.sha256(repr(place).encode()).hexdigest()[:24], "times": cut.times}
        record |= {"page": sample["index"] + 1 if sample["kind"] == "image" else None}
        record["sound"] = None if levels is None else sound_file(levels, LAYOUTS[self.config.format].sound)
        record["pictures"] = list(map(jpeg, cut.pictures))
        size = len(record["sound"] or b"") + sum(map(len, record["pictures"]))
        fingerprint = perceptual_hash(cut.pictures[len(cut.pictures) // 2]) if levels is None else sound_hash(levels)
        cut.sound, cut.pictures = None, []
        return {"pack": packer.add(record, size), "bytes": size, "fingerprint": fingerprint}


class _Packer:
    """A pack holds one split and kind, so that it is read for one shard, or two."""

    def __init__(self, folder: Destination, task: int) -> None:
        self.folder, self.names = folder, (f"{PACKS}/{task}-{number}.parquet" for number in count())
        self.open: dict[tuple[str, str], tuple[str, list[dict[str, Any]]]] = {}
        self.size = 0

    def add(self, record: dict[str, Any], size: int) -> str:
        if (group := (record["split"], record["kind"])) not in self.open:
            self.open[group] = next(self.names), []
        name, records = self.open[group]
        records.append(record)
        self.size += size
        if self.size >= _PACK_BYTES:
            self.flush()
        return name

    def flush(self) -> None:
        for name, records in self.open.values():
            table = pa.Table.from_pylist(records, SAMPLES)
            pq.write_table(
                table, buffer := io.BytesIO(), compression="none", use_dictionary=False, write_statistics=False
            )
            self.folder.publish(name, buffer.getvalue())
        self.open, self.size = {}, 0


class ShardWorker:
    def __init__(self, config: ExportConfig, location: str) -> None:
        self.config, self.location = config, location

    def __call__(self, members: pa.Table) -> pa.Table:
        """Writes one shard, and gives its lines of the split's manifest."""
        (first,) = members.slice(0, 1).to_pylist()
        with storage_options(self.config.storage_options):
            folder = Destination(self.location)
            samples = sorted(self._read(folder, members), key=lambda sample: sample["number"])
            files, lines = LAYOUTS[self.config.format].shard(first["shard"], samples)
            folder.put(files)
        return pa.table({"shard": [first["shard"]], "split": [first["split"]], "lines": ["".join(lines).encode()]})

    def _read(self, folder: Destination, members: pa.Table) -> Iterator[dict[str, Any]]:
        wanted = set(members["number"].to_pylist())
        for name in members["pack"].unique().to_pylist():
            pack = ParquetReader(io.BytesIO(folder.read(name))).table()
            yield from (sample for sample in pack.to_pylist(maps_as_pydicts="lossy") if sample["number"] in wanted)
