"""The two opt-in shortcuts: int8 projections and thinned padding."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from tinyomni.model.nn.linear import Linear
from tinyomni.model.nn.placement import Placement
from tinyomni.model.speech.padding import thinning
from tinyomni.records.request import MEL_FRAMES, Speech

CPU = torch.device("cpu")
needs_int8 = pytest.mark.skipif(not torch.cpu._is_avx2_supported(), reason="int8 needs an x86 CPU with AVX2")


def error(ours, truth):
    return float((ours.float() - truth).norm() / truth.norm())


@needs_int8
@settings(max_examples=20)
@given(st.integers(1, 70), st.sampled_from([64, 96, 200, 768]), st.booleans(), st.integers(0, 99))
def test_int8_is_close_and_each_row_is_independent(rows, width, biased, seed):
    torch.manual_seed(seed)
    x = torch.randn(rows, width) * 10 ** torch.empty(rows, 1).uniform_(-3, 3)
    weight, bias = torch.randn(80, width), torch.randn(80) if biased else None
    linear = Linear(weight, bias, Placement(CPU, torch.float32, int8=True))
    together = linear(x)
    assert max(map(error, together, F.linear(x, weight, bias), strict=True)) < 0.04
    assert error(linear(x[-1:]), together[-1:]) < 2e-3


@needs_int8
def test_an_outlier_channel_does_not_crush_the_others():
    torch.manual_seed(0)
    x, weight = torch.randn(16, 768), torch.randn(128, 768)
    x[:, 5], weight[:, 5] = 100, 0
    assert error(Linear(weight, None, Placement(CPU, torch.float32, int8=True))(x), x @ weight.T) < 0.08


@needs_int8
def test_int8_does_not_hide_a_non_finite_input():
    x = torch.randn(3, 64)
    x[0, 0], x[1, 0] = torch.nan, torch.inf
    out = Linear(torch.randn(64, 64), None, Placement(CPU, torch.float32, int8=True))(x)
    assert out.sum(1).isfinite().tolist() == [False, False, True]


@given(st.integers(1, MEL_FRAMES))
def test_thinning_keeps_all_sound_and_the_whole_windows_weight(frames):
    plan, sound = thinning(Speech(np.zeros((80, frames))), CPU), (frames + 1) // 2
    assert plan.kept[plan.stand_ins][:sound].tolist() == list(range(sound))
    assert plan.log_weights[:sound].eq(0).all()
    assert plan.log_weights.exp().sum() == pytest.approx(1500)
    assert len(plan.kept) < sound + 200
