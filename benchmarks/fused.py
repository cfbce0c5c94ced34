"""The fused model against llama.cpp and the model card's recipe."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

from benchmarks import llama
from benchmarks.timing import Row, seconds
from benchmarks.workloads import WORKLOADS, peak_gflops, random_model
from tinyomni.check.reference import Reference
from tinyomni.check.samples import make_sound
from tinyomni.model.heads import Heads
from tinyomni.model.nn.placement import Placement

_ITEMS = 16


def rows(corpus: Path) -> Iterator[Row]:
    default, window = Placement.best(), WORKLOADS["window"]
    with random_model("full") as choice, tempfile.TemporaryDirectory() as scratch:
        reference = Reference(choice, default)
        samples = {name: workload.samples(_ITEMS, reference) for name, workload in WORKLOADS.items()}
        recipe_s = {name: min(WORKLOADS[name].recipe_s(s, reference) for s in samples[name][:2]) for name in samples}
        with torch.no_grad():
            encoder_s = seconds(partial(reference.encode_audio, make_sound(30, 0)), 3)
        llama_s, weights = llama.fastest(choice.backbone, Path(scratch), window.tokens_in, window.tokens_out)

        for on in (default, Placement.best("int8")):
            heads = Heads(choice, on)
            peak = peak_gflops(on)
            for name, workload in WORKLOADS.items():
                work, ours_s = f"Fused {name}, {on.precision}", workload.engine_s(samples[name], heads)
                floor = f"{workload.gflop / peak / ours_s:.0%} of the floor at {peak:.0f} GFLOP/s"
                if name == "window":
                    yield Row(work, ours_s, f"llama.cpp {weights} + encoder", llama_s + encoder_s)
                yield Row(work, ours_s, f"the card's recipe, {default.precision}", recipe_s[name], floor)
