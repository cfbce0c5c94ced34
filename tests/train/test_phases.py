"""The three phases on a tiny random Qwen3.5. They prove that training works as written, and no quality."""

import json
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

import tinyomni
from tests.job.running import with_forward
from tests.outputs import command, row, said, shown, store
from tests.servers import free_ports
from tests.support import FP32, resolve_settings, rows_of, speech, write_media
from tests.train.conftest import ALIGN
from tinyomni.check.compare import compare
from tinyomni.check.replay import trace
from tinyomni.check.samples import make_image
from tinyomni.engine.runner import Runner
from tinyomni.media.audio.mel import log_mel
from tinyomni.model.heads import Heads
from tinyomni.model.hub.choice import choose_model
from tinyomni.model.random_checkpoint import write_whisper
from tinyomni.model.speech.projector import new_projector
from tinyomni.records.request import Request, Speech
from tinyomni.train import fitting, phases
from tinyomni.train.config import TrainConfig
from tinyomni.train.examples import training_and_validation
from tinyomni.train.requests import Requests


@pytest.fixture(scope="module")
def tuned(run_training, aligned, tmp_path_factory):
    """The folder and the record of an SFT, with the trainer's own model and held-out items."""
    seen, scores = {}, phases.Training._scores

    def note(self, items, **options):
        seen.update(trainable=self.trainable, items=items)
        return scores(self, items, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(phases.Training, "_scores", note)
        record = run_training(
            "sft", aligned, out := tmp_path_factory.mktemp("tuned"), steps=80, learning_rate=5e-3, batch_size=4
        )
    return out, record, seen["trainable"], seen["items"]


def stop_at(patch, step):
    def stop(self, args, state, *_, **__):
        if state.global_step == step:
            raise KeyboardInterrupt

    patch.setattr(fitting._Reporter, "on_step_begin", stop)


def assert_same_weights(one, other, name):
    ours, theirs = load_file(one / name), load_file(other / name)
    assert ours.keys() == theirs.keys() and all(torch.equal(ours[key], theirs[key]) for key in ours)


def test_an_aligned_model_runs_with_no_remote_code_and_few_tokens(aligned, base, tiny, tmp_path):
    settings = resolve_settings(model=str(aligned), max_speech_tokens=4, second_opinion=True)
    assert not list(aligned.glob("*.p[yt]")) and not (aligned / "_training").exists()
    assert (settings.choice.whisper.revision, settings.decoding().window_s, settings.thin_padding) == (
        tiny.whisper.revision,
        2,
        True,
    )
    assert json.loads((aligned / "projector.json").read_text())["longest_speech_s"] == pytest.approx(1.75, abs=0.06)
    assert_same_weights(aligned, base, "model.safetensors")
    assert all(finding.agrees for finding in compare(settings.choice, "fp32"))

    heads = Heads(settings.choice, FP32, settings.thin_padding)
    sounds = [Speech(log_mel(speech(s), 80)) for s in (5, 30)]
    assert [len(rows) for rows in heads.backbone.encode_audio(sounds)] == [32, 188]
    (result,) = rows_of(Runner(heads), settings, write_media(tmp_path / "a.wav", speech(1.5)))
    assert len(result["second_opinions"]) == len(result["segments"]) > 0


def test_the_card_s_shape_has_a_token_for_every_frame(run_training, base, tiny, tmp_path):
    run_training(
        "align",
        base,
        tmp_path,
        whisper=tiny.whisper.name,
        shape="card",
        hidden=32,
        steps=1,
        batch_size=2,
        validation=None,
    )
    settings = resolve_settings(model=str(tmp_path))
    assert (
        len(Heads(settings.choice, FP32)._encode_audio([Speech(log_mel(speech(2), 80))])[0]) == 1500
        and not settings.thin_padding
    )


def test_one_long_clip_does_not_lengthen_the_job_s_windows(tiny):
    projector = new_projector(tiny, "compact")
    projector.note_training([4.2] * 99 + [29.0])
    assert (projector.spec.longest_speech_s, projector.spec.window_s) == (29, 5)


def test_a_projector_refuses_another_encoder_of_the_same_width(aligned, tmp_path):
    choice = choose_model(str(aligned), whisper=str(write_whisper(tmp_path, seed=1)))
    with pytest.raises(tinyomni.UsageError, match="was trained on the encoder of"):
        Heads(choice, FP32)._projection  # noqa: B018


def test_a_stopped_training_goes_on_to_the_same_weights(
    run_training, aligned, base, tiny, tmp_path, monkeypatch, capsys
):
    options = ALIGN | {"whisper": tiny.whisper.name}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at(patch, 3)
        run_training("align", base, tmp_path, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["_training"]
    with pytest.raises(tinyomni.UsageError, match="stopped training with another seed"):
        run_training("align", base, tmp_path, **options, seed=1)
    run_training("align", base, tmp_path, **options)
    assert "Going on from step 2." in capsys.readouterr().err
    assert_same_weights(aligned, tmp_path, "projector.safetensors")


def test_sft_lowers_the_held_out_loss_of_every_modality_through_the_card_s_modules(tuned, aligned):
    out, record, *_ = tuned
    for modality in ("audio", "image", "audio with image", "text"):
        assert record["after"][f"{modality} loss"] < 0.8 * record["before"][f"{modality} loss"]
    before, after = (load_file(folder / "model.safetensors") for folder in (aligned, out))
    changed = {
        name: after[name] - before[name].float()
        for name in before
        if not torch.equal(before[name].float(), after[name])
    }
    assert {name.split(".")[-2] for name in changed} == set(fitting._LORA_MODULES)
    assert all("language_model" in name and torch.linalg.matrix_rank(d, rtol=1e-3) <= 16 for name, d in changed.items())


def test_the_merged_model_in_the_engine_equals_the_trainer_s(tuned, lessons):
    out, _, trainable, items = tuned
    settings = resolve_settings(model=str(out))
    examples, _ = training_and_validation(TrainConfig(phase="sft", manifest=lessons / "held.jsonl", out="-"))
    make = Requests(settings)
    requests = [Request(make(e).parts, len(i.answer), exact_length=True) for e, i in zip(examples, items, strict=True)]
    make.close()
    head = Heads(settings.choice, FP32, settings.thin_padding).backbone
    taught = trace(head, requests, {request: list(item.answer) for request, item in zip(requests, items, strict=True)})
    with torch.no_grad():
        logits = trainable.logits(items, [item.answer for item in items]).cpu()
    torch.testing.assert_close(torch.cat([each.logits for each in taught]), logits, atol=5e-3, rtol=0)
    # One batch of unlike prompts, after others of another size: where kept rope_deltas would show.
    for ours, theirs in zip(trace(head, requests), trainable.generate(items, 6), strict=True):
        assert ours.tokens[:6] == theirs


def test_grpo_raises_the_mean_reward_and_reports_the_hearing(run_training, tuned, lessons, tmp_path, capsys):
    options = {"steps": 20, "learning_rate": 1e-3, "max_caption_tokens": 24}
    record = run_training("grpo", tuned[0], tmp_path, manifest=lessons / "train-mended.jsonl", **options)
    assert "no --judge" in capsys.readouterr().err and record["reward_weights"]["conciseness"] == pytest.approx(
        1 / 3, abs=1e-3
    )
    assert record["after"]["reward"] > record["before"]["reward"] + 0.05
    assert record["sampled_reward"]["last"] > record["sampled_reward"]["first"]
    assert "WER" in record["before"] and "| WER |" in (tmp_path / "README.md").read_text()


def test_an_sft_export_trains_as_it_is(run_training, aligned, tmp_path, no_ray_export):
    film = write_media(tmp_path / "film.mkv", speech(4), shots=[(make_image(64, 64, 1), 4)])
    out = store(tmp_path / "out", [row(film, [said(0.5, 3.5)], [shown(0, 4)])])
    tinyomni.export(out, tmp_path / "set", format="sft", validation=0)
    record = run_training("sft", aligned, tmp_path / "model", manifest=tmp_path / "set", validation=None, steps=1)
    assert record["examples"] == {"audio": 1, "audio with video": 1, "video": 1}


@pytest.mark.parametrize("shape", ["gelu", "silu-norm", "relu-pool"])
def test_a_published_projector_converts_to_the_same_outputs(make_tiny, tmp_path, shape):
    choice = make_tiny(shape)
    arguments = ["train", "convert", choice.backbone.name, "--out", tmp_path, "--whisper", choice.whisper.name]
    assert "--trust-remote-code" in command(*arguments).stderr
    assert command(*arguments, "--trust-remote-code").exit_code == 0
    sound = [Speech(log_mel(speech(3), 80))]
    original, converted = (Heads(each, FP32)._encode_audio(sound) for each in (choice, choose_model(str(tmp_path))))
    torch.testing.assert_close(converted, original)


def test_a_projector_that_is_no_plain_chain_is_not_converted(tiny, tmp_path):
    model = with_forward(tiny.backbone.name, tmp_path, "self.net(x) + 0.01 * x")
    done = command(
        "train", "convert", model, "--out", tmp_path / "new", "--whisper", tiny.whisper.name, "--trust-remote-code"
    )
    assert done.exit_code == 2 and "cannot be converted" in done.stderr and not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("phase", "manifest", "advice"),
    [
        ("align", "path\na.wav\n", "Give it a column named text"),
        ("align", "path,text\nnone.wav,hola\n", "the file does not exist"),
        ("align", "path,text\nlong.wav,hola\n", "over 30 s of speech"),
        ("grpo", "prompt,text\nhola,adiós\n", "GRPO rewards captions"),
    ],
)
def test_unusable_data_is_refused_with_its_cause(aligned, tmp_path, phase, manifest, advice):
    write_media(tmp_path / "long.wav", speech(45))
    (tmp_path / "list.csv").write_text(manifest, "utf-8")
    done = command("train", phase, tmp_path / "list.csv", "--base", aligned, "--out", tmp_path / "model")
    assert done.exit_code == 2 and advice in done.stderr
    assert "other files" in command("train", phase, tmp_path / "list.csv", "--base", aligned, "--out", tmp_path).stderr


@pytest.mark.slow
@pytest.mark.parametrize("phase", ["align", "sft", "grpo"])
def test_two_processes_train_one_model(aligned, lessons, tmp_path, monkeypatch, phase):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launch = [
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_ports(1)[0]}",
    ]
    training = [
        "train",
        phase,
        lessons / "train.jsonl",
        "--base",
        aligned,
        "--out",
        tmp_path,
        "--steps=3",
        "--batch-size=2",
    ]
    subprocess.run([sys.executable, "-m", *launch, "-m", "tinyomni", *training], check=True, timeout=200)
    assert json.loads((tmp_path / "training.json").read_text())["batch_size"] == 4 and choose_model(str(tmp_path))
