"""Mistakes end at once, in one sentence, before Ray or torch is imported."""

import os
import subprocess
import sys

import pytest

from tests.support import SAMPLES, cli
from tinyomni.config import JobConfig, parse_options


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["nowhere", "--out", "out"], "The input nowhere cannot be read (it does not exist)"),
        ([SAMPLES], "Give --out."),
        (["--out", "out"], "Give INPUT."),
        ([SAMPLES, "--out", "/dev/null/out"], "Give --out a folder that you can write to"),
        ([SAMPLES, "--out", "out", "--precision", "fp8"], "--precision cannot be 'fp8'"),
        ([SAMPLES, "--out", "out", "--window-s", "31"], "--window-s cannot be 31"),
        ([SAMPLES, "--out", "out", "--config", "none.yaml"], "The config file none.yaml cannot be read"),
        ([SAMPLES, "--out", "out", "--model", "./none"], "The model folder ./none does not exist"),
        ([SAMPLES, "--out", "out"], "TinyOmni-ES-0.8B is not a folder and cannot be downloaded"),
    ],
)
def test_a_mistake_is_one_sentence_and_exit_code_2(tmp_path, arguments, advice):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "cache"), "PYTHONPROFILEIMPORTTIME": "1"}
    done = cli("run", *arguments, cwd=tmp_path, env=os.environ | offline)
    *imports, message = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "")
    assert advice in message
    assert all(line.startswith("import time:") for line in imports)
    assert not {"ray", "torch"} & {line.split()[-1] for line in imports}


def test_the_fused_model_refuses_other_languages(tmp_path, tiny_options):
    done = cli("run", SAMPLES, "--out", tmp_path, *tiny_options, "--language", "fr")
    assert done.returncode == 2 and "use --asr whisper" in done.stderr


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import tinyomni.cli", {"torch", "ray", "pyarrow"}),
        ("import tinyomni.media.child, tinyomni.media.decode, tinyomni.text.speech", {"torch", "ray"}),
        ("import tinyomni.publish.datasets.build, tinyomni.publish.report.page", {"torch", "ray"}),
        ("import tinyomni.publish.scoring.evaluate, tinyomni.train.start", {"torch", "ray"}),
        ("import tinyomni.pipeline.actors", {"torch"}),
        ("import tinyomni.engine.runner", {"ray", "av", "pydantic", "tinyomni.config"}),
    ],
)
def test_each_layer_imports_only_what_it_needs(code, absent):
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}, sys; print(*sys.modules)"], text=True)
    assert not absent & set(loaded.split())


def test_options_override_the_config_file(tmp_path):
    (file := tmp_path / "job.yaml").write_text("inputs: media\nout: a\nmax-errors: 3\nlanguage: no\nwindow_s: 5\n")
    job = parse_options(JobConfig, {"out": "b", "window_s": None}, file)
    assert (job.inputs, job.out, job.errors_allowed(1000), job.language, job.window_s) == (["media"], "b", 3, "no", 5)
