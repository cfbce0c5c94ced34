"""The whole `tinyomni run` against its own decoders and engine without Ray, with its start-up and memory."""

import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from benchmarks.bare import Bare
from benchmarks.scale import measure
from benchmarks.timing import Row, seconds
from benchmarks.workloads import random_model
from tinyomni.check.verdict import Record
from tinyomni.model.nn.placement import Placement
from tinyomni.settings import Settings

_LOOK_EVERY_S = 2.0


def rows(corpus: Path) -> Iterator[Row]:
    clips, photos = sorted((corpus / "speech").glob("common_voice_es*")), sorted((corpus / "images").glob("coco_*"))
    yield _compare("`lite`", {"model": "lite"}, [clips[0], photos[0]], clips[1:49] + photos[1:25])
    with random_model("full") as choice:
        Record(choice, "auto", Placement.best().device.type == "cuda").save()  # `check-model` is not what is timed
        options = {"model": choice.backbone.name, "whisper": choice.whisper.name, "trust_remote_code": True}
        limits = {"max_speech_tokens": 24, "max_caption_tokens": 24}  # random weights never stop by themselves
        yield _compare("fused", options | limits, [clips[0], photos[0]], clips[1:5] + photos[1:33])


def _compare(name: str, options: dict[str, Any], few: list[Path], more: list[Path]) -> Row:
    """Steady state is what the further files add, so that start-up cancels out."""
    (few_s, _), (all_s, peak) = (_run(paths, options) for paths in (few, few + more))
    settings = Settings.parse(options).resolve()
    bare = Bare(settings)
    _, bare_few_s, bare_all_s = (seconds(partial(bare.texts, paths)) for paths in (few, few, few + more))
    note = f"start-up {few_s - bare_few_s:.0f} s, peak memory {peak / 1e9:.1f} GB"
    ours_s, bare_s = (all_s - few_s) / len(more), (bare_all_s - bare_few_s) / len(more)
    return Row(f"`tinyomni run`, {name}, a clip or photo", ours_s, "the same without Ray", bare_s, note)


def _run(paths: Sequence[Path], options: dict[str, Any]) -> tuple[float, int]:
    """Seconds, and the most memory that all the job's processes held at once."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "job.yaml")
        config.write_text(yaml.safe_dump({"inputs": list(map(str, paths)), "out": f"{folder}/out", **options}))
        usage = measure("run", "--config", config, every_s=_LOOK_EVERY_S)
        return usage.seconds, usage.peak_bytes
