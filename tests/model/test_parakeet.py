"""Our Parakeet against transformers', on the published weights."""

import numpy as np
import pytest

from tests.support import speech
from tinyomni.check.parakeet import compare_parakeet
from tinyomni.check.samples import parakeet_samples
from tinyomni.engine.batcher import Batcher
from tinyomni.engine.limits import Limits
from tinyomni.media.audio.mel import parakeet_mel
from tinyomni.model.speech.parakeet import parakeet_placement
from tinyomni.model.speech.transducer import Hypothesis
from tinyomni.records.request import Request, Speech


def request(sound):
    return Request((Speech(parakeet_mel(sound, 128)),), 0, head="parakeet")


def run(batcher, requests):
    results = {}
    for number, each in enumerate(requests):
        batcher.add(each, lambda result, number=number: results.__setitem__(number, result))
    while batcher.busy:
        batcher.step()
    return [results[number] for number in range(len(requests))]


@pytest.mark.slow
def test_tokens_equal_transformers_in_float32_and_frames_are_near_in_the_usual_precision(cascade):
    sounds = parakeet_samples() | {"odd length": speech()[:77_777]}
    findings = compare_parakeet(cascade.heads.choice.parakeet, parakeet_placement("auto"), sounds)
    assert [finding for finding in findings if not finding.agrees] == []
    assert sum(finding.aspect == "tokens" for finding in findings) == 3


def test_a_window_gets_the_same_words_alone_or_padded_in_a_batch(cascade):
    requests = [request(speech()[:length]) for length in (120_000, 112_000, 110_000, 1600)]
    batcher = Batcher(cascade.heads.parakeet, Limits(32, 512, 4))
    alone = [run(batcher, [each])[0].text for each in requests]
    assert [result.text for result in run(batcher, requests)] == alone and "biblioteca" in alone[0]


def test_a_window_that_fails_or_overflows_costs_only_itself(cascade, monkeypatch):
    head, (good, too_big, broken) = cascade.heads.parakeet, (request(speech()[:40_000]) for _ in range(3))
    broken.parts[0].mel[0, 0], encode = np.nan, head.encode

    def without_room(windows):
        if too_big.parts[0] in windows:
            raise MemoryError
        return encode(windows)

    monkeypatch.setattr(head, "encode", without_room)
    results = run(Batcher(head, Limits(32, 512, 4)), [good, too_big, broken])
    assert "días" in results[0].text and "memory" in results[1].error and "non-finite" in results[2].error


def test_tokens_that_pile_up_at_one_frame_are_dropped():
    found = Hypothesis([1, 2, 3, 4], [0.0] * 4, [(0, 1), (5, 6), (5, 6), (5, 6)])
    assert not found.drop_loop(4) and found.drop_loop(3) and found.tokens == [1] and found.has_looped
