"""Builds a training dataset: choose, split, cut, drop duplicates, shard, and write the card."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tinyomni.display import count, say
from tinyomni.errors import JobError, UsageError
from tinyomni.exports.card import FACTS, write_card
from tinyomni.exports.config import ExportConfig
from tinyomni.exports.datasets.duplicates import near_repeats, repeats
from tinyomni.exports.datasets.layouts import LAYOUTS
from tinyomni.exports.datasets.selection import Selection
from tinyomni.exports.datasets.splits import SPLITS, assign_splits
from tinyomni.exports.datasets.workers import PACKS, CutWorker, ShardWorker
from tinyomni.options import errors_allowed, flag
from tinyomni.storage.locations import resolve
from tinyomni.storage.redaction import storable
from tinyomni.storage.unfinished import DATA, Destination, filling
from tinyomni.store.columns import tally
from tinyomni.text.markdown import code, table

_MOST_TASK_SAMPLES, _FEWEST_TASKS = 512, 16
_MOST_SHARD_SAMPLES = 20_000


def build_dataset(config: ExportConfig) -> dict[str, Any]:
    selection, samples = plan_dataset(config)
    if config.dry_run:
        return _facts(config, selection, samples)
    with filling(config.to, [FACTS, *(f"{split}.jsonl" for split in SPLITS)]) as folder:
        from tinyomni.pipeline.actor_map import actor_session  # Ray is slow to import, and mistakes should fail at once

        with actor_session([folder.location, samples["uri"][0].as_py()]) as map_on_actors:
            outcomes = map_on_actors("Cutting", partial(CutWorker, config, folder.location), list(_tasks(samples)))
            samples = settle(samples, outcomes, selection)
            written = map_on_actors(
                "Writing", partial(ShardWorker, config, folder.location), list(_shards(samples, config))
            )
        folder.clear(PACKS)
        _write_manifests(folder, written.sort_by("shard"))
        facts = _facts(config, selection, samples)
        write_card(folder, facts, _sections(facts), **_hf_header(facts))
    return facts


def plan_dataset(config: ExportConfig) -> tuple[Selection, pa.Table]:
    if impossible := set(config.kinds or ()) - set(config.possible_kinds):
        raise UsageError(f"A {config.format} export cannot hold {min(impossible)} samples. Change --kinds.")
    if config.validation + config.test > 1:
        raise UsageError("--validation and --test are more than 100% together. Lower one.")
    samples = (selection := Selection.of(config)).samples
    if not len(samples):
        reasons = ", ".join(f"{kinds.total():,} {reason}" for reason, kinds in selection.dropped.items())
        raise UsageError(
            f"Nothing in {storable(config.uri)} can go into this dataset. Left out: {reasons or 'nothing'}."
        )
    splits, crosses_split = assign_splits(samples, config)
    samples = selection.drop(samples.append_column("split", splits), crosses_split, "its file is in another split")
    del selection.samples
    return selection, samples.append_column("number", pa.arange(0, len(samples)))


def _tasks(samples: pa.Table) -> Iterator[pa.Table]:
    """Whole files, so that each is read once."""
    firsts = np.flatnonzero(~repeats(samples["id"]))
    size = min(_MOST_TASK_SAMPLES, 1 + len(samples) // _FEWEST_TASKS)
    edges = [*firsts[np.unique(firsts // size, return_index=True)[1]], len(samples)]
    return (samples.slice(start, end - start) for start, end in pairwise(edges))


def settle(samples: pa.Table, outcomes: pa.Table, selection: Selection) -> pa.Table:
    """The samples that stay, with their packs. Of duplicates, the one from the earliest run stays."""
    config, outcomes = selection.config, outcomes.sort_by("number")
    if not outcomes["number"].equals(samples["number"]):
        raise JobError("Workers lost some samples. Run the same command again.")
    samples = samples.select(["id", "uri", "kind", "split", "start", "end", "number"])
    for name in ("pack", "bytes", "fingerprint", "error"):
        samples = samples.append_column(name, outcomes[name])
    failed = samples.filter(pc.field("error").is_valid())
    if lost := pc.count_distinct(failed["id"]).as_py():
        problem = f"{count(lost, 'file')} cannot be cut, such as {failed['uri'][0]}: {failed['error'][0]}."
        if lost > errors_allowed(config.max_errors, pc.count_distinct(samples["id"]).as_py()) or len(failed) == len(
            samples
        ):
            raise JobError(f"{problem} Mend that, or run the job again, or raise --max-errors.")
        say(f"Warning: {problem}")
    samples = selection.drop(samples, pc.field("error").is_valid(), "source changed or unreadable")
    for kind in [] if config.keep_duplicates else tally(samples["kind"]):
        find = near_repeats if kind in ("image", "scene") else repeats
        is_repeat = pc.equal(samples["kind"], kind).to_numpy().copy()
        is_repeat[is_repeat] = find(samples["fingerprint"].filter(is_repeat))
        samples = selection.drop(samples, is_repeat, "duplicate")
    return samples


def _shards(samples: pa.Table, config: ExportConfig) -> Iterator[pa.Table]:
    limit = config.shard_mb * 1e6
    for group in samples.group_by(["split", "kind"], use_threads=False).aggregate([]).to_pylist():
        members = samples.filter((pc.field("split") == group["split"]) & (pc.field("kind") == group["kind"]))
        sizes = np.maximum(members["bytes"].to_numpy(), limit / _MOST_SHARD_SAMPLES)
        edges = [*np.unique((sizes.cumsum() - sizes) // limit, return_index=True)[1], len(members)]
        for number, (start, end) in enumerate(pairwise(edges)):
            name = pa.repeat(f"{group['split']}/{group['kind']}-{number:06}", end - start)
            yield members.select(["number", "pack", "split"]).slice(start, end - start).append_column("shard", name)


def _write_manifests(folder: Destination, written: pa.Table) -> None:
    for split in SPLITS:
        if lines := b"".join(written.filter(pc.field("split") == split)["lines"].to_pylist()):
            folder.publish(f"{split}.jsonl", lines)


def _facts(config: ExportConfig, selection: Selection, samples: pa.Table) -> dict[str, Any]:
    hours = pc.divide(pc.subtract(samples["end"], samples["start"]).fill_null(0), 3600)
    groups = samples.append_column("hours", hours).group_by(["split", "kind"], use_threads=False)
    counts = groups.aggregate([([], "count_all"), ("hours", "sum"), ("uri", "count_distinct")])
    counts = counts.rename_columns({"count_all": "samples", "hours_sum": "hours", "uri_count_distinct": "files"})
    return {
        "format": config.format,
        "source": storable(resolve(config.uri)),
        "models": dict(selection.models),
        "rows": selection.rows,
        "failed_rows": selection.failed_rows,
        "samples": len(samples),
        "counts": sorted(counts.to_pylist(), key=lambda each: (SPLITS.index(each["split"]), each["kind"])),
        "options": config.choices(),
        "dropped": {reason: dict(kinds) for reason, kinds in selection.dropped.items()},
    }


def _sections(facts: dict[str, Any]) -> list[str]:
    counts = [
        (c["split"], c["kind"], f"{c['samples']:,}", f"{c['hours']:,.3f}", f"{c['files']:,}") for c in facts["counts"]
    ]
    options = [(f"`{flag(name)}`", code(value)) for name, value in facts["options"].items() if value is not None]
    return [
        "## Contents",
        f"{LAYOUTS[facts['format']].description} Sound is mono at 16 kHz. A scene is its frames, with their times.",
        table(("Split", "Kind", "Samples", "Hours", "Source files"), counts),
        "## Left out",
        f"Of {count(facts['rows'], 'row')}, {facts['failed_rows']:,} had failed and gave nothing. A sample counts "
        "under the first filter that drops it.",
        table(("Filter", "Samples"), [(reason, code(kinds)) for reason, kinds in facts["dropped"].items()]),
        "## Filters and splits",
        table(("Option", "Value"), options),
    ]


def _hf_header(facts: dict[str, Any]) -> dict[str, Any]:
    if facts["format"] != "hf":
        return {}
    files: dict[str, list[dict[str, str]]] = {}
    for each in facts["counts"]:
        path = f"{DATA}/{each['split']}/{each['kind']}-*.parquet"
        files.setdefault(each["kind"], []).append({"split": each["split"], "path": path})
    return {"configs": [{"config_name": kind, "data_files": paths} for kind, paths in files.items()]}
