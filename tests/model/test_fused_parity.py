"""The engine against the model card's steps in plain transformers, on tiny random checkpoints."""

import re
from dataclasses import replace
from statistics import fmean

import pytest
from PIL import Image

from tests.support import BF16, FP32, decoded, resolve_settings, speech, write_media
from tinyomni.check.compare import logit_error
from tinyomni.check.reference import Reference
from tinyomni.check.replay import to_request, trace
from tinyomni.check.samples import make_image, make_samples
from tinyomni.media.stills.image import to_picture
from tinyomni.model.heads import Heads
from tinyomni.model.nn import encoder
from tinyomni.model.random_checkpoint import PROJECTORS
from tinyomni.transcribe.task import unit_task

MODALITIES = ["audio", "image", "video", "audio with image", "text"]


def cases(choice, steps, seed=0):
    """By modality: the sample for transformers, and the same input as a request."""
    pairs = {}
    for name, sample in make_samples(choice, seed).items():
        picture = None if sample.image is None else to_picture(sample.image, choice.backbone.geometry(320 * 240))
        resized = sample if picture is None else replace(sample, image=Image.fromarray(picture.pixels))
        pairs[name] = resized, to_request(sample, choice, picture, steps)
    return pairs


@pytest.mark.parametrize("projector", PROJECTORS)
def test_float32_tokens_equal_transformers(make_tiny, projector):
    choice = make_tiny(projector, seed=len(projector))
    pairs, reference = cases(choice, 24), Reference(choice, FP32)
    assert sorted(pairs) == sorted(MODALITIES)
    traces = trace(Heads(choice, FP32).backbone, [request for _, request in pairs.values()])
    for (name, (sample, _)), ours in zip(pairs.items(), traces, strict=True):
        theirs = reference.generate(sample, 24)
        assert ours.ids == theirs.ids, name
        assert ours.tokens == theirs.tokens, name
        assert len(set(ours.tokens)) > 8, name
        assert logit_error(ours, theirs) < 1e-4, name


@pytest.mark.parametrize("modality", MODALITIES)
def test_the_checkpoints_output_depends_on_its_input(tiny, modality):
    first, second = (cases(tiny, 24, seed)[modality][1] for seed in (0, 1))
    if modality == "text":
        second = replace(first, parts=("¿Cuál es la capital de Bolivia?",))
    if modality == "audio with image":  # the same picture, so that only the sound differs
        second = replace(first, parts=(first.parts[0], *second.parts[1:]))
    one, other = trace(Heads(tiny, FP32).backbone, [first, second])
    assert one.tokens != other.tokens
    assert logit_error(one, other) > 0.1


@pytest.mark.parametrize("tiles", [False, True], ids=["fused attention", "tiled attention"])
def test_bfloat16_is_as_close_to_float32_as_transformers_is(tiny, monkeypatch, tiles):
    monkeypatch.setattr(encoder, "_prefers_tiles", lambda _: tiles)
    exact, rounded, head = Reference(tiny, FP32), Reference(tiny, BF16), Heads(tiny, BF16).backbone

    def ratio(sample, request):
        truth = exact.generate(sample, 24)
        (ours,) = trace(head, [request], {request: truth.tokens})
        return logit_error(ours, truth) / logit_error(rounded.generate(sample, 24, truth.tokens), truth)

    first, second = ({name: ratio(*case) for name, case in cases(tiny, 24, seed).items()} for seed in (0, 1))
    for name in MODALITIES:  # one sample's ratio scatters by about 0.15, and differs between CPUs
        assert fmean([first[name], second[name]]) < 1.35, name
    assert fmean(first.values()) < 1.1


def test_an_audio_visual_prompt_alternates_frames_and_sound_in_time(tiny_head, tmp_path):
    choice, head = tiny_head
    models = {"model": choice.backbone.name, "whisper": choice.whisper.name, "trust_remote_code": True}
    settings = resolve_settings(**models, av_captions=True, window_s=2, frame_pixels=64 * 64, max_caption_tokens=8)
    requests = []
    for seed in (1, 2):
        path = write_media(tmp_path / "film.mkv", speech(4, seed), shots=[(make_image(64, 64, 0), 4)])
        requests += [
            next(unit_task(unit, settings)) for unit in decoded(path, settings.decoding())[0] if unit.role == "scene"
        ]
    one, other = trace(head, requests)
    marks = re.findall(r"<([\d.]+) seconds><\|(vision|audio)_start", head.tokenizer.decode(one.ids))
    assert [(float(time) // 2, kind) for time, kind in marks] == [
        (0, "vision"),
        (0, "audio"),
        (1, "vision"),
        (1, "audio"),
    ]
    assert one.tokens != other.tokens
