"""The commands that read an output, on a million rows. Their media is a few small files, each named by many rows."""

import json
import random
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from benchmarks import synthetic
from benchmarks.scale import measure, write_film, write_log
from benchmarks.timing import Row
from tinyomni.catalog.versions import current_versions
from tinyomni.check.samples import make_image
from tinyomni.rows.row import with_quality
from tinyomni.store.parts import open_parts
from tinyomni.store.schema import SCHEMA

_PART_ROWS, _FILES_OF_A_KIND = 50_000, 100
_SETTINGS = {"asr": "fused", "speech_prompt": "-", "image_prompt": "-", "video_prompt": "-"}
_CUT_CONFIDENCE = 0.998  # few parts pass, so that every row is weighed but cutting is not all that is timed


def rows(_: Path, sizes: tuple[int, int] = (100_000, 1_000_000)) -> Iterator[Row]:
    usages = []
    for size in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            write_output(folder := Path(scratch), size)
            usages.append({name: measure(*command, every_s=0.25) for name, command in _commands(folder).items()})
    for (name, small), large in zip(usages[0].items(), usages[1].values(), strict=True):
        note = f"peak memory {large.peak_bytes / 1e9:.2f} GB against {small.peak_bytes / 1e9:.2f} GB"
        yield Row(f"`{name}`, {sizes[1]:,} rows", large.seconds, f"{sizes[0]:,} rows", small.seconds, note)


def _commands(folder: Path) -> dict[str, list[Any]]:
    out = folder / "out"
    commands: dict[str, list[Any]] = {
        "search": ["search", out, "medico guitarra"],
        "eval": ["eval", out, "--references", folder / "references.jsonl", "--by", "speaker"],
        "report": ["report", out, "--to", folder / "review"],
    }
    for kind in ("srt", "vtt", "webdataset", "nemo", "hf", "sft"):
        few = [] if kind in ("srt", "vtt") else ["--min-confidence", _CUT_CONFIDENCE, "--keep-duplicates"]
        commands[f"export {kind}"] = ["export", out, "--format", kind, "--to", folder / kind, *few]
    return commands | {"export sft --dry-run": ["export", out, "--format", "sft", "--to", folder / "none", "--dry-run"]}


def write_output(folder: Path, size: int) -> None:
    """Half are recordings of two sentences, 45% photos, and 5% silent films of two scenes."""
    chance, sentences = random.Random(0), list(islice(synthetic.sentences(0), 5000))
    write_log(folder / "audio.wav", 1)
    write_film(folder / "video.mkv", 1)
    make_image(1024, 768, 0).save(folder / "image.jpg")
    media: dict[str, list[tuple[str, str]]] = {}
    for kind, ending in (("audio", "wav"), ("image", "jpg"), ("video", "mkv")):
        for path in (paths := [folder / f"{number}.{ending}" for number in range(_FILES_OF_A_KIND)]):
            path.hardlink_to(folder / f"{kind}.{ending}")
        media[kind] = list(current_versions(map(str, paths)).items())

    def part(field: str, **place: float) -> dict[str, Any]:
        text = " ".join(chance.choices(sentences, k=2))
        return place | {field: text, "language": "es", "confidence": chance.uniform(0.5, 1), "flags": []}

    def row(number: int) -> dict[str, Any]:
        kind = chance.choices(list(media), (50, 45, 5))[0]
        own: dict[str, Any] = dict(zip(("uri", "source_version"), chance.choice(media[kind]), strict=True))
        own |= {"id": f"item-{number:09}", "kind": kind, "status": "ok", "flags": [], "model": "m", "run_id": "r"}
        own |= {"metadata": [("speaker", f"p{number % 997}")], "processed_at": began + timedelta(seconds=number / 50)}
        if kind == "image":
            own |= {"pages": (pages := [part("caption", page=1)]), "caption": pages[0]["caption"]}
        elif kind == "video":
            scenes = [part("caption", start=start, end=start + 8) for start in (0, 8)]
            own |= {"scenes": scenes, "caption": scenes[0]["caption"], "duration_s": 16.0, "range_end": 16.0}
        else:
            said = [part("text", start=start, end=start + 5) for start in (0, 5)]
            own |= {"segments": said, "transcript": " ".join(each["text"] for each in said), "heard_track": 0}
            own |= {"duration_s": 10.0, "range_end": 10.0}
        return with_quality(own)

    began, parts = datetime(2027, 1, 1, tzinfo=UTC), open_parts(folder / "out")
    with (folder / "references.jsonl").open("w") as references:
        for start in range(0, size, _PART_ROWS):
            some = list(map(row, range(start, min(size, start + _PART_ROWS))))
            parts.write(
                f"part-000001-r-{start // _PART_ROWS:06}.parquet", pa.Table.from_pylist(some, SCHEMA), _SETTINGS
            )
            for each in some:
                column, text = ("text", each["transcript"]) if "transcript" in each else ("caption", each["caption"])
                print(json.dumps({"id": each["id"], column: text.replace(" un ", " el ", 1)}), file=references)
