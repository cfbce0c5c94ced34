"""The built wheel works away from the checkout."""

import os
import subprocess
import sys

import pytest

import tinyomni
from tests.support import ROOT, write_archive


@pytest.mark.slow
def test_the_wheel_runs_the_job_outside_the_checkout(tmp_path, tiny_options):
    site = tmp_path / "site"
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, wheel], check=True)
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "text": True}
    where = subprocess.check_output([sys.executable, "-c", "import tinyomni; print(tinyomni.__file__)"], **away)
    assert where.startswith(str(site))

    write_archive(tmp_path / "media")
    command = [site / "bin/tinyomni", "run", "media", "--out", "out", "--max-errors", "1", *tiny_options]
    subprocess.run(command, check=True, timeout=400, **away)
    assert sorted(tinyomni.read(tmp_path / "out")["status"].to_pylist()) == ["error", "ok", "ok", "ok", "ok"]
    subprocess.run([command[0], "report", "out", "--to", "review"], check=True, timeout=100, **away)
    assert "niña 1.JPG" in (tmp_path / "review/index.html").read_text("utf-8")
