import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import FP32
from tinyomni import UsageError
from tinyomni.check.compare import logit_error
from tinyomni.check.replay import trace
from tinyomni.check.samples import make_clip, make_image, make_sound
from tinyomni.engine import slots
from tinyomni.engine.engine import Engine
from tinyomni.engine.limits import Limits
from tinyomni.engine.runner import Runner
from tinyomni.engine.stopping import loop_excess
from tinyomni.media.audio.mel import log_mel
from tinyomni.model.heads import Heads
from tinyomni.records.request import Picture, Request, Speech

ALONE = Limits(1, 4096, 1)


@pytest.fixture(scope="module")
def head(tiny_head):
    return tiny_head[1]


@pytest.fixture(scope="module")
def requests(tiny_head):
    def picture(width, height, seed):
        return Picture(np.asarray(make_image(width, height, seed)))

    def speech(seed):
        return Speech(log_mel(make_sound(1 + seed, seed), 80))

    parts = [
        ("a",),
        ("Una pregunta bastante más larga que las demás. " * 12,),
        (picture(64, 96, 1), "Describe"),
        (picture(256, 192, 2), "Describe"),
        (make_clip(tiny_head[0].backbone.geometry(96 * 64), 3, 3), "Describe"),
        (speech(1), "Transcribe"),
        (picture(96, 64, 4), speech(2), "Describe"),
    ]
    return [Request(each, 2 + 2 * index, exact_length=True) for index, each in enumerate(parts)]


@pytest.fixture(scope="module")
def alone(head, requests):
    return [trace(head, [request], limits=ALONE)[0] for request in requests]


def tokens_of(results):
    return [list(result.tokens) for result in results]


@settings(max_examples=25)
@given(
    order=st.lists(st.integers(0, 6), min_size=2, max_size=8),
    limits=st.builds(Limits, st.integers(1, 5), st.integers(7, 400), st.integers(1, 4)),
)
def test_a_result_depends_on_no_batch_mate_slot_or_prefill_cut(head, requests, alone, order, limits):
    traces = trace(head, [replace(requests[index]) for index in order], limits=limits)
    for index, together in zip(order, traces, strict=True):
        assert together.tokens == alone[index].tokens
        assert logit_error(together, alone[index]) < 1e-4


def test_confidence_is_the_geometric_mean_of_the_chosen_probabilities(head, requests, alone):
    for result, each in zip(Engine(head).run(requests), alone, strict=True):
        assert result.confidence == pytest.approx(each.logits.log_softmax(-1).amax(-1).mean().exp().item(), rel=1e-3)


def test_generation_ends_at_a_stop_token_or_is_flagged(head, requests, alone, monkeypatch):
    request, tokens = replace(requests[3], exact_length=False), alone[3].tokens
    assert Engine(head).run([request])[0].flags == ("token_limit",)
    monkeypatch.setattr(head, "stop_tokens", {tokens[3]})
    (result,) = Engine(head).run([request])
    assert (list(result.tokens), result.flags) == (tokens[:4], ())


def test_non_finite_logits_are_an_error_that_spoils_no_other_request(head, requests, alone):
    poisoned = Request((Speech(np.full((80, 10), math.nan, np.float32)), "Transcribe"), 5)
    first, bad, *rest = Engine(head, Limits(2, 128, 2)).run([requests[0], poisoned, *requests[1:]])
    assert (bad.text, bad.error) == ("", "the model computed non-finite numbers")
    assert tokens_of([first, *rest]) == [each.tokens for each in alone]


def test_running_out_of_memory_shrinks_the_batch_and_loses_nothing(head, requests, alone, monkeypatch):
    decode, widths = head.decoder.decode, []

    def with_room_for_two(inputs, *rest):
        widths.append(inputs.shape[1])
        hidden = decode(inputs, *rest)  # first, so that the failed step has already changed the state
        if len(hidden) > 2:
            torch.empty(2**60, dtype=torch.uint8, device=hidden.device)
        return hidden

    monkeypatch.setattr(head.decoder, "decode", with_room_for_two)
    results = Engine(head, Limits(8, 512, 2)).run(requests * 2)
    assert tokens_of(results) == [each.tokens for each in alone] * 2
    assert max(widths) > 2


def test_an_input_too_big_for_memory_fails_alone(head, requests, alone, monkeypatch):
    encode = head.encode

    def without_room_for_one(some):
        if requests[3] in some:
            raise torch.OutOfMemoryError
        return encode(some)

    monkeypatch.setattr(head, "encode", without_room_for_one)
    engine = Engine(head, limits := Limits(4, 512, 2))
    results = engine.run(requests)
    assert "out of memory" in results.pop(3).error
    assert tokens_of(results) == [each.tokens for each in alone[:3] + alone[4:]]
    assert engine.limits == limits


def test_the_slot_count_follows_free_memory(head, monkeypatch):
    one = sum(tensor.nbytes for layer in slots.Slots(head.decoder, 512, ALONE).states for tensor in layer)
    for free, expected in [(0, 1), (10.5 * one, 5), (1000 * one, 32)]:
        monkeypatch.setattr(slots, "free_bytes", lambda _, free=free: free)
        assert slots.Slots(head.decoder, 512, Limits(32, 512, 1, memory_share=0.5)).count == expected


def test_a_request_beyond_the_context_is_an_error(head):
    (result,) = Engine(head).run([Request(("Hola",), head.decoder.context)])
    assert "the model holds" in result.error


def ask(request):
    return (yield request)


def test_many_threads_share_one_runner(tiny_head, requests, alone):
    runner = Runner(Heads(tiny_head[0], FP32))
    with ThreadPoolExecutor(len(requests)) as threads:
        results = [result for (result,) in threads.map(runner.run, [[ask(request)] for request in requests])]
    assert tokens_of(results) == [each.tokens for each in alone]


def test_a_broken_engine_fails_every_caller_and_hangs_none(tiny_head, requests):
    runner = Runner(Heads(replace(tiny_head[0], asr="whisper"), FP32))
    for request in (requests[6], requests[0]):
        with pytest.raises(UsageError, match="only in a fused model"):
            runner.run([ask(request)])


def test_only_the_networks_that_requests_need_are_built(tiny_head, requests):
    hearing, seeing = Heads(tiny_head[0], FP32), Heads(tiny_head[0], FP32)
    Engine(hearing.backbone).run([requests[5]])
    Engine(seeing.backbone).run([requests[2]])
    assert ("encoder" in vars(hearing), "tower" in vars(hearing.backbone)) == (True, False)
    assert ("encoder" in vars(seeing), "tower" in vars(seeing.backbone)) == (False, True)


@given(st.integers(0, 20), st.integers(1, 48), st.booleans())
def test_a_loop_is_cut_back_to_one_round(lead, period, is_speech):
    opening, cycle = list(range(100, 100 + lead)), list(range(period))
    endless = opening + cycle * 200
    length = next(n for n in range(len(endless)) if loop_excess(endless[:n], is_speech))
    assert endless[: length - loop_excess(endless[:length], is_speech)] == opening + cycle


def test_ordinary_repetition_is_no_loop():
    assert loop_excess([7, 8] + [1, 2] * 20, is_speech=True) == 0


def test_a_request_without_repeats_has_none(tiny_head, monkeypatch):
    request, head = Request(("Hola",), 60, exact_length=True), tiny_head[1]
    choose = head.choose
    monkeypatch.setattr(
        head, "choose", lambda logits, *rest: choose(logits + 20 * (torch.arange(768, device=logits.device) < 2), *rest)
    )
    free, held = Engine(head).run([request, replace(request, no_repeats=True)])
    distinct = [len({result.tokens[start : start + 4] for start in range(57)}) for result in (free, held)]
    assert distinct[0] < distinct[1] == 57
