"""The fused model's three fixed workloads, on a random-weight checkpoint. Needs only torch and transformers."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

from benchmarks.timing import seconds
from tinyomni.check.reference import Reference
from tinyomni.check.replay import to_request
from tinyomni.check.samples import Sample, make_clip, make_image, make_sound
from tinyomni.engine.engine import Engine
from tinyomni.media.stills.image import to_picture
from tinyomni.model.heads import Heads
from tinyomni.model.hub.choice import ModelChoice, choose_model
from tinyomni.model.hub.defaults import FRAME_PIXELS, IMAGE_PROMPT, MAX_PIXELS, SPEECH_PROMPT, VIDEO_PROMPT
from tinyomni.model.nn.linear import Linear
from tinyomni.model.nn.placement import Placement
from tinyomni.model.random_checkpoint import SIZES, write_fused, write_whisper
from tinyomni.model.speech.projector import new_projector
from tinyomni.records.geometry import Geometry
from tinyomni.records.request import Request

_FRAME = Geometry(32, 0, FRAME_PIXELS, 3)


@dataclass(frozen=True)
class Workload:
    make: Callable[[int], Sample]  # from a seed: no two items are alike
    tokens_in: int
    tokens_out: int
    gflop: int  # the arithmetic that one item needs at full size

    def samples(self, count: int, reference: Reference) -> list[Sample]:
        filler = "#" * (self.tokens_in - len(reference.generate(self.make(0), 1).ids))
        return [replace(sample, text=filler + sample.text) for sample in map(self.make, range(count))]

    def engine_s(self, samples: list[Sample], heads: Heads) -> float:
        engine = Engine(heads.backbone)  # on this thread: a second OpenMP team in one process slows both

        def run(some: list[Sample], tokens_out: int) -> None:
            results = engine.run([_request(sample, heads.choice, tokens_out) for sample in some])
            assert all(len(result.tokens) == tokens_out for result in results), results

        with torch.inference_mode():
            (prompt,) = heads.backbone.encode([_request(samples[0], heads.choice, 1)])
        assert len(prompt.ids) == self.tokens_in, len(prompt.ids)
        # On a GPU, warming up also compiles kernels and records graphs, which a job does once.
        run(samples[: engine.limits.slots if heads.on.device.type == "cuda" else 1], self.tokens_out)
        return seconds(partial(run, samples, self.tokens_out)) / len(samples)

    def recipe_s(self, sample: Sample, reference: Reference) -> float:
        return seconds(partial(reference.generate, sample, self.tokens_out))


WORKLOADS = {
    "window": Workload(lambda seed: Sample(SPEECH_PROMPT, sound=make_sound(30, seed)), 1512, 96, 2130),
    "image": Workload(lambda seed: Sample(IMAGE_PROMPT["qwen3_5"], image=make_image(640, 480, seed)), 321, 24, 640),
    "scene": Workload(lambda seed: Sample(VIDEO_PROMPT["qwen3_5"], clip=make_clip(_FRAME, 8, 8 * seed)), 970, 24, 1760),
}


def _request(sample: Sample, choice: ModelChoice, tokens_out: int) -> Request:
    picture = None if sample.image is None else to_picture(sample.image, choice.backbone.geometry(MAX_PIXELS))
    return to_request(sample, choice, picture, tokens_out)


@contextmanager
def random_model(size: str) -> Iterator[ModelChoice]:
    with tempfile.TemporaryDirectory() as folder:
        whisper = write_whisper(Path(folder, "whisper"), size)
        fused = write_fused(Path(folder, "fused"), size, whisper_width=SIZES[size]["whisper"]["width"])
        yield choose_model(str(fused), whisper=str(whisper), trust_remote_code=True)


def with_compact_projector(choice: ModelChoice) -> ModelChoice:
    """The same backbone and encoder, in a folder beside theirs."""
    folder = shutil.copytree(choice.backbone.name, f"{choice.backbone.name}-compact", copy_function=os.link)
    new_projector(choice, "compact").save(Path(folder))
    return choose_model(folder)


def speech_s(heads: Heads, sound_s: float, tokens_out: int, items: int) -> tuple[float, int]:
    """The time for one window, and its prompt's tokens."""
    samples = [Sample(SPEECH_PROMPT, sound=make_sound(sound_s, seed)) for seed in range(items)]
    with torch.inference_mode():
        (prompt,) = heads.backbone.encode([_request(samples[0], heads.choice, 1)])
    return replace(WORKLOADS["window"], tokens_in=len(prompt.ids), tokens_out=tokens_out).engine_s(samples, heads), len(
        prompt.ids
    )


def peak_gflops(on: Placement) -> float:
    """The best rate of one feed-forward projection, with torch's kernel or the engine's."""
    rows = 16_384 if on.device.type == "cuda" else 1512
    x, weight = on.put(torch.randn(rows, 1024)), on.put(torch.randn(3584, 1024))

    def ten_times(kernel: Callable[[torch.Tensor], torch.Tensor]) -> None:
        for _ in range(9):
            kernel(x)
        kernel(x)[0, 0].item()  # waits for a GPU

    best = min(seconds(partial(ten_times, kernel), 3) for kernel in (Linear(weight, None, on), lambda x: x @ weight.T))
    return 10 * 2 * rows * weight.numel() / best / 1e9
