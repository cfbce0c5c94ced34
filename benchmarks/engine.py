"""Times the job's engine beside the model card's recipe, at full size on random weights, with no download.

window: 30 s of sound, 1,512 tokens in and 96 out.  image: 640×480, 321 in and 24 out.  scene: 8 frames, 970 and 24.
The recipe is plain transformers, one item at a time. Both sides start from decoded media and are warmed up first.
"""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))  # runs from a checkout with nothing installed

from benchmarks.workloads import WORKLOADS, peak_gflops, random_model, speech_s, with_compact_projector
from tinyomni.check.compare import compare
from tinyomni.check.reference import Reference
from tinyomni.check.verdict import require_agreement
from tinyomni.engine.limits import Limits
from tinyomni.model.heads import Heads
from tinyomni.model.hub.choice import ModelChoice
from tinyomni.model.loading import quiet_transformers
from tinyomni.model.nn.placement import Placement
from tinyomni.model.random_checkpoint import SIZES

_SPEECH = {"window": (30, 96), "clip": (5, 16)}  # seconds of sound, and tokens out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--parity", action="store_true", help="first check the engine's logits against the recipe's")
    parser.add_argument("--precision", choices=["auto", "fp32", "bf16", "int8"], default="auto")
    parser.add_argument("--recipe-precision", choices=["auto", "fp32", "bf16"], help="default: as the engine's")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=["window", "image"])
    parser.add_argument("--compact", action="store_true", help="time the compact projector against the card's instead")
    parser.add_argument("--items", type=int, help="of each workload through the engine (default: one full batch)")
    parser.add_argument("--size", choices=SIZES, default="full")
    options = parser.parse_args()
    quiet_transformers()
    on = Placement.best(options.precision)
    items = options.items or Limits.suited_to(on.device).slots
    report: dict[str, Any] = {"device": str(on), "threads": torch.get_num_threads(), "size": options.size}
    recipe_on = Placement.best(options.recipe_precision) if options.recipe_precision else replace(on, int8=False)
    report |= {"recipe_device": str(recipe_on), "items": items, "peak_gflops": round(peak_gflops(on))}

    with random_model(options.size) as choice:
        if options.parity:
            require_agreement(choice, compare(choice, options.precision))
            report["parity"] = "ok"
        if options.compact:
            report |= _compact_against_card(choice, on, items)
        else:
            report |= _engine_against_recipe(Heads(choice, on), Reference(choice, recipe_on), options.workloads, items)
    print(json.dumps(report) if options.json else "\n".join(f"{key:22} {value}" for key, value in report.items()))


def _engine_against_recipe(heads: Heads, reference: Reference, workloads: list[str], items: int) -> dict[str, float]:
    report = {}
    for name in workloads:
        workload = WORKLOADS[name]
        samples = workload.samples(items, reference)
        # The recipe runs before and after the engine, so that a machine whose speed drifts favours neither.
        before = workload.recipe_s(samples[0], reference)
        engine_s = workload.engine_s(samples, heads)
        recipe_s = fmean([before, workload.recipe_s(samples[-1], reference)])
        report[f"{name}_s"], report[f"recipe_{name}_s"] = round(engine_s, 4), round(recipe_s, 4)
        report[f"{name}_speedup"] = round(recipe_s / engine_s, 2)
    return report


def _compact_against_card(choice: ModelChoice, on: Placement, items: int) -> dict[str, float]:
    report: dict[str, float] = {}
    for shape, each in (("card", choice), ("compact", with_compact_projector(choice))):
        heads = Heads(each, on, thin_padding=shape == "compact")
        for name, lengths in _SPEECH.items():
            seconds, tokens = speech_s(heads, *lengths, items)
            report |= {f"{shape}_{name}_s": round(seconds, 4), f"{shape}_{name}_tokens": tokens}
    return report | {f"{n}_speedup": round(report[f"card_{n}_s"] / report[f"compact_{n}_s"], 2) for n in _SPEECH}


if __name__ == "__main__":
    main()
