"""Mistakes end at once, in one sentence, before Ray or torch is imported."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, SAMPLES, cli

IMPORTS = (ast.Import, ast.ImportFrom)
ON_THE_GPU_HOST = {"tinyomni", "benchmarks", "torch", "numpy", "PIL"}
ON_THE_GPU_HOST |= {"transformers", "huggingface_hub", "safetensors", "tokenizers"}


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
        ("import tinyomni.media.child, tinyomni.media.decode, tinyomni.transcribe.task", {"torch", "ray"}),
        ("import tinyomni.exports.datasets.build, tinyomni.review.report.page", {"torch", "ray"}),
        ("import tinyomni.eval.evaluate, tinyomni.train.start", {"torch", "ray"}),
        ("import tinyomni.pipeline.actors", {"torch"}),
        ("import tinyomni.engine.runner", {"ray", "av", "pydantic", "tinyomni.settings"}),
    ],
)
def test_each_layer_imports_only_what_it_needs(code, absent):
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}, sys; print(*sys.modules)"], text=True)
    assert not absent & set(loaded.split())


def test_the_engine_benchmark_keeps_to_the_bare_gpu_hosts_python_and_packages():
    code = "import sys, benchmarks.engine; print(*(getattr(m, '__file__', '') for m in list(sys.modules.values())))"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split()
    ours = [Path(path) for path in loaded if path.startswith((f"{ROOT}/tinyomni", f"{ROOT}/benchmarks"))]
    listing = [sys.executable, "-m", "ruff", "check", "--no-cache", "--select=F821", "--target-version=py312", *ours]
    assert len(ours) > 40 and subprocess.run(listing).returncode == 0
    for path in ours:
        tree = ast.parse(path.read_text(), feature_version=(3, 12))
        imports = [getattr(n, "module", None) or n.names[0].name for n in tree.body if isinstance(n, IMPORTS)]
        packages = {name.partition(".")[0] for name in imports} - sys.stdlib_module_names
        assert packages <= ON_THE_GPU_HOST, path
