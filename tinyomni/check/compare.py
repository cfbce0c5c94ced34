"""Compares the engine with the model card's steps: prompt ids, pixels and logits, for each modality."""

from dataclasses import replace

import torch
from PIL import Image
from torch import Tensor

from tinyomni.check.differences import count_differences, relative_error
from tinyomni.check.parakeet import compare_parakeet
from tinyomni.check.reference import Reference, Trace
from tinyomni.check.replay import to_request, trace
from tinyomni.check.samples import Sample, make_samples, parakeet_samples
from tinyomni.check.verdict import INT8_LOGITS, Finding
from tinyomni.media.stills.image import to_picture
from tinyomni.model.heads import Heads
from tinyomni.model.hub.choice import ModelChoice
from tinyomni.model.hub.defaults import MAX_PIXELS, Precision
from tinyomni.model.loading import quiet_transformers
from tinyomni.model.nn.placement import Placement, release_memory
from tinyomni.model.speech.parakeet import parakeet_placement
from tinyomni.model.speech.whisper_encoder import padded_mel
from tinyomni.records.request import Clip, Picture, Request, Speech

_STEPS = 4
_FP32_LIMIT = 2e-3  # rounding gives about 1e-5; a wrong position or weight gives 1e-2 and more
_BF16_FACTOR = 2.0  # on so few steps the ratio to transformers' own error scatters around 1
_INT8_LIMIT = 0.5  # only catches a model that int8 ruins: unrelated logits give 1.4
_PIXEL_LIMIT = 0.02  # two libraries resize with the same filter, but round differently
_MEL_LIMIT = 1e-3


def compare(choice: ModelChoice, precision: Precision = "auto", max_pixels: int = MAX_PIXELS) -> list[Finding]:
    """Checks float32 for exactness, then the job's precision. One model at a time is in memory."""
    quiet_transformers()
    working = Placement.best(precision)
    exact = Placement(working.device, torch.float32)
    geometry = choice.backbone.geometry(max_pixels)
    originals = make_samples(choice)
    samples, requests = {}, {}
    for name, sample in originals.items():
        picture = None if sample.image is None else to_picture(sample.image, geometry)
        # Resizing is compared by itself, so that its rounding does not blur the logits.
        samples[name] = sample if picture is None else replace(sample, image=Image.fromarray(picture.pixels))
        requests[name] = to_request(sample, choice, picture, _STEPS)

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        reference = Reference(choice, exact)
        truth = {name: reference.generate(sample, _STEPS) for name, sample in samples.items()}
        inputs = {name: _inputs(reference, sample, max_pixels) for name, sample in originals.items()}
        del reference
        release_memory()
        findings = _check_exact(Heads(choice, exact), requests, truth, inputs)
    if working.int8:
        release_memory()
        for name, ours in _follow(Heads(choice, working), requests, truth).items():
            findings.append(Finding(name, INT8_LOGITS, logit_error(ours, truth[name]), _INT8_LIMIT))
    elif working != exact:
        release_memory()
        reference = Reference(choice, working)
        theirs = {name: reference.generate(sample, _STEPS, truth[name].tokens) for name, sample in samples.items()}
        del reference
        release_memory()
        for name, ours in _follow(Heads(choice, working), requests, truth).items():
            limit = _BF16_FACTOR * logit_error(theirs[name], truth[name])
            findings.append(Finding(name, "bf16 logits", logit_error(ours, truth[name]), limit))
    if choice.parakeet:
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            findings += compare_parakeet(choice.parakeet, parakeet_placement(precision), parakeet_samples())
    return sorted(findings, key=lambda finding: finding.sample)


def logit_error(ours: Trace, truth: Trace) -> float:
    """Relative error. Adding a constant to a step's logits changes nothing, so each step's mean is left out."""
    return relative_error(*(t.logits - t.logits.mean(-1, keepdim=True) for t in (ours, truth)))


def _check_exact(
    heads: Heads, requests: dict[str, Request], truth: dict[str, Trace], inputs: dict[str, dict[str, Tensor]]
) -> list[Finding]:
    findings = []
    for name, ours in _follow(heads, requests, truth).items():
        findings.append(Finding(name, "prompt ids", count_differences(ours.ids, truth[name].ids), 0))
        for part in requests[name].parts:
            if isinstance(part, Speech):
                error = relative_error(padded_mel(part, torch.device("cpu")), inputs[name]["mel"])
                findings.append(Finding(name, "mel", error, _MEL_LIMIT))
            elif isinstance(part, Picture | Clip):
                error = relative_error(heads.backbone.patches(part).cpu(), inputs[name]["pixels"])
                findings.append(Finding(name, "pixels", error, _PIXEL_LIMIT))
        findings.append(Finding(name, "fp32 logits", logit_error(ours, truth[name]), _FP32_LIMIT))
    return findings


def _follow(heads: Heads, requests: dict[str, Request], truth: dict[str, Trace]) -> dict[str, Trace]:
    follow = {request: truth[name].tokens for name, request in requests.items()}
    return dict(zip(requests, trace(heads.backbone, list(requests.values()), follow), strict=True))


def _inputs(reference: Reference, sample: Sample, max_pixels: int) -> dict[str, Tensor]:
    """What transformers' processors make of the sample at its original size."""
    inputs = {}
    if sample.sound is not None:
        inputs["mel"] = reference.mel(sample.sound)
    if sample.image is not None or sample.clip is not None:
        processed = reference.chat_inputs(sample, max_pixels=max_pixels)
        inputs["pixels"] = processed.get("pixel_values_videos", processed.get("pixel_values"))
    return inputs
