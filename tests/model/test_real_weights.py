"""The engine against transformers on published Whisper and SmolVLM2 weights."""

from importlib.resources import files

import jiwer
import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from tests.support import FP32, SAMPLES, samples_of
from tinyomni.check.reference import Reference
from tinyomni.check.replay import to_request, trace
from tinyomni.check.samples import Sample
from tinyomni.engine.engine import Engine
from tinyomni.engine.limits import Limits
from tinyomni.media.audio.mel import log_mel
from tinyomni.media.stills.image import to_picture
from tinyomni.model.heads import Heads
from tinyomni.records.request import Clip, Picture, Request, Speech


def test_whisper_tokens_equal_transformers(lite):
    sounds = [samples_of(path) for path in sorted(SAMPLES.glob("*.opus"))]
    results = Engine(lite.whisper).run(Request((Speech(log_mel(sound, 80)),), 100, "es") for sound in sounds)
    folder = lite.choice.whisper.folder()
    processor = transformers.WhisperProcessor.from_pretrained(folder)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
    for sound, result in zip(sounds, results, strict=True):
        features = processor(sound, sampling_rate=16_000, return_tensors="pt").input_features
        (theirs,) = model.generate(features, language="es", task="transcribe", max_new_tokens=100).tolist()
        assert list(result.tokens) == [*theirs, processor.tokenizer.eos_token_id]
        assert (result.language, result.flags) == ("es", ())
    assert "biblioteca" in results[0].text


def test_smolvlm_tokens_equal_transformers(lite):
    geometry = lite.choice.backbone.geometry(0)
    cat, coffee = (
        to_picture(Image.open(files("skimage") / "data" / n), geometry) for n in ("chelsea.png", "coffee.png")
    )
    samples = [
        (Sample("Describe this image.", image=Image.fromarray(cat.pixels)), Picture(cat.pixels)),
        (Sample("Describe this video.", clip=Clip(np.stack([cat.pixels, coffee.pixels]), (0.5, 63.0))), None),
        (Sample("Name three colours."), None),
    ]
    traces = trace(lite.backbone, [to_request(sample, lite.choice, picture, 12) for sample, picture in samples])
    reference = Reference(lite.choice, FP32)
    for (sample, _), ours in zip(samples, traces, strict=True):
        theirs = reference.generate(sample, 12)
        assert (ours.ids, ours.tokens) == (theirs.ids, theirs.tokens)
    assert "tabby" in lite.backbone.tokenizer.decode(traces[0].tokens)


@pytest.mark.slow
def test_thin_padding_gives_the_same_clear_words_alone_or_in_a_batch(lite):
    sounds = [samples_of(path) for path in sorted(SAMPLES.glob("*.opus"))]
    requests = [Request((Speech(log_mel(sound, 80)),), 100, "es") for sound in sounds]
    thin = Heads(lite.choice, FP32, thin_padding=True).whisper
    whole, alone = Engine(lite.whisper).run(requests), Engine(thin, Limits(1, 512, 1)).run(requests)
    together = Engine(thin, Limits(2, 512, 2)).run(requests)
    assert [result.tokens for result in together] == [result.tokens for result in alone]
    assert jiwer.cer([result.text for result in whole], [result.text for result in alone]) < 0.05
    assert all(a.confidence != b.confidence for a, b in zip(whole, alone, strict=True))
