"""All of the GPU path that a CPU can run: buckets, spare rows, replays, and the checks that guard each kernel."""

import json
import os
import subprocess
import sys

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx

from tests.support import ROOT
from tinyomni.check.samples import make_clip, make_image, make_sound
from tinyomni.engine import graphs
from tinyomni.engine.engine import Engine
from tinyomni.engine.limits import Limits
from tinyomni.engine.slots import Slots
from tinyomni.media.audio.mel import log_mel
from tinyomni.media.stills.image import to_picture
from tinyomni.model.heads import Heads
from tinyomni.model.hub.choice import choose_model
from tinyomni.model.nn import fast
from tinyomni.model.nn.fast import FastPath
from tinyomni.model.nn.placement import Placement, send
from tinyomni.model.nn.step import Span
from tinyomni.model.speech.conformer import Conformer
from tinyomni.records.request import Request, Speech

LIMITS = Limits(6, 256, 2)
REQUESTS = [Request((f"Pregunta {n}. " * (1 + 3 * (n % 6)),), 3 + 5 * n % 17, exact_length=True) for n in range(14)]


def tokens(head):
    engine = Engine(head, LIMITS)
    return [result.tokens for result in engine.run(REQUESTS)], engine


@pytest.fixture(scope="module")
def plain(tiny_head):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(graphs, "recorder", lambda _: None)
        return tokens(tiny_head[1])[0]


@given(st.integers(1, 512), st.integers(1, 4096), st.integers(0, 512), st.integers(0, 4096))
def test_a_bucket_holds_its_batch_fits_the_slots_and_wastes_little(rows, length, spare_slots, spare_length):
    padded_rows, padded_length = graphs.bucket(rows, length, rows + spare_slots, length + spare_length)
    assert rows <= padded_rows <= min(rows + spare_slots, 2 * rows, rows + 31)
    assert length <= padded_length <= min(length + spare_length, length + 255)


def test_replayed_steps_give_the_plain_tokens(tiny_head, plain, monkeypatch):
    def record(step):
        """Like a CUDA graph, this fixes every shape, address and host value, and refuses to read a tensor's data."""
        traced = make_fx(step, tracing_mode="fake", _allow_non_fake_inputs=True)()
        return lambda: replays.append(1) or traced()

    replays = []
    monkeypatch.setattr(graphs, "recorder", lambda _: record)
    ours, engine = tokens(tiny_head[1])
    assert ours == plain
    assert len(engine.graphs.replays) > 1 and len(replays) > 15


def unsupported(step):
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize("record", [lambda step: lambda: step() * 2, unsupported], ids=["wrong", "failing"])
def test_bad_graphs_step_aside_and_say_so(tiny_head, plain, monkeypatch, caplog, record):
    monkeypatch.setattr(graphs, "recorder", lambda _: record)
    assert tokens(tiny_head[1])[0] == plain
    assert "Going on without" in caplog.text


def accumulate(x, state):
    return state.add_(x) * 2


def missing(x, state):
    raise ImportError("no triton")


@pytest.mark.parametrize(
    ("kernel", "trusted"),
    [
        pytest.param(lambda x, state: 2 * state.add_(x), True, id="right"),
        pytest.param(lambda x, state: state.add_(x) * 3, False, id="wrong result"),
        pytest.param(lambda x, state: (state + x) * 2, False, id="state not updated"),
        pytest.param(lambda x, state: state.copy_(x) * 2, False, id="state ignored"),
        pytest.param(lambda x, state: state.add_(x) * torch.nan, False, id="not finite"),
        pytest.param(missing, False, id="failing"),
    ],
)
def test_a_kernel_is_used_only_if_it_agrees(monkeypatch, caplog, kernel, trusted):
    monkeypatch.setattr(fast, "is_accelerated", lambda _: True)
    path, state = FastPath("the kernel", accumulate, lambda: kernel), torch.zeros(64)
    assert path(torch.ones(64), state).eq(2).all() and path(torch.ones(64), state).eq(4).all()
    assert (path.kernels[torch.float32] is kernel) == trusted
    assert caplog.text.count("Going on without the kernel") == (not trusted)


@pytest.mark.parametrize(("gigabytes", "sharers", "windows"), [(80, 1, 16), (80, 2, 10), (15, 1, 3), (15, 8, 1)])
def test_a_gpus_passes_are_sized_to_its_share_of_memory(monkeypatch, gigabytes, sharers, windows):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (0, gigabytes * 2**30))
    limits = Limits.suited_to(torch.device("cuda"), sharers)
    assert (limits.encode_requests, limits.memory_share * sharers) == (windows, pytest.approx(0.4))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("model", ["fused", "lite"])
def test_a_pass_stays_on_its_device_and_never_waits_for_it(tiny, model, dtype):
    """The meta device holds no data, so reading a value or leaving a tensor on the host is an error."""
    choice, meta = tiny if model == "fused" else choose_model("lite", asr="whisper"), torch.device("meta")
    heads, geometry = Heads(choice, Placement(meta, dtype), thin_padding=True), choice.backbone.geometry(96 * 64)
    picture, speech = to_picture(make_image(96, 64, 0), geometry), Speech(log_mel(make_sound(1, 0), 80))
    for part in (speech, picture, make_clip(geometry, 3, 0)):
        requests = [
            Request((part, "Describe"), 4, "es", head="whisper" if part is speech and model == "lite" else "fused")
        ] * 2
        head = heads.whisper if requests[0].head == "whisper" else heads.backbone
        decoder, prompts = head.decoder, head.encode(requests)
        length, states = len(prompts[0].ids), Slots(decoder, 2048, Limits(2, 1, 1)).states
        packed = [torch.cat([getattr(prompt, name) for prompt in prompts]) for name in ("embeddings", "positions")]
        spans = [Span(slot, 0, length, prompt.memory) for slot, prompt in enumerate(prompts)]
        first = decoder.prefill(*packed, spans, states, [length - 1, 2 * length - 1])
        second = decoder.decode(send([[1, 2], [length] * 2, [length] * 2], meta), length + 1, states)
        for step, hidden in enumerate([first, second]):
            chosen, _ = head.choose(decoder.unembedding(hidden).float(), requests, [step] * 2)
            assert (chosen.device, chosen.shape, hidden.dtype) == (meta, (2,), dtype)


def test_parity_and_the_benchmark_run_on_a_bare_host(tmp_path):
    absent = ["av", "librosa", "num2words", "pillow_heif", "pyarrow", "pydantic", "ray", "scipy", "sklearn", "soxr"]
    path = str(ROOT / "benchmarks/engine.py")
    script = f"sys.modules.update(dict.fromkeys({absent})); runpy.run_path({path!r}, None, '__main__')"
    command = [sys.executable, "-c", f"import runpy, sys; {script}", "--parity", "--json", "--size=tiny", "--items=2"]
    report = json.loads(subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"HF_HUB_OFFLINE": "1"}))
    assert report["parity"] == "ok" and report["window_s"] > 0 and report["image_s"] > 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_parakeets_encoder_stays_on_its_device_and_never_waits_for_it(dtype):
    meta, shape = torch.device("meta"), {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
    module = transformers.ParakeetEncoder(transformers.ParakeetEncoderConfig(**shape, num_attention_heads=2))
    encoder = Conformer(module.eval().requires_grad_(False), Placement(meta, dtype))
    frames = encoder([torch.empty(length, module.config.num_mel_bins, device=meta) for length in (100, 90)])
    assert [(each.shape, each.device, each.dtype) for each in frames] == [((n, 32), meta, dtype) for n in (13, 12)]
