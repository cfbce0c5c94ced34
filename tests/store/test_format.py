"""format-1/ is an output as format 1 was first written. Never regenerate it: every release must open it."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq

import tinyomni
from tests.support import SAMPLES, assert_covered, by_name
from tinyomni.status import status_of

SAMPLE = Path(__file__).with_name("format-1")


def test_format_1_opens_whole():
    rows = by_name(tinyomni.read(SAMPLE))
    for name, stored in by_name(pq.read_table(SAMPLE)).items():
        assert stored.items() <= rows[name].items()
    assert {name: row["status"] for name, row in rows.items()} == {
        "bienvenida.opus": "ok", "slides.webm": "ok", "rocket.jpg": "ok", "gone.wav": "error",
    }  # fmt: skip
    assert "biblioteca" in rows["bienvenida.opus"]["transcript"] and rows["bienvenida.opus"]["segments"][0]["words"]
    assert_covered(rows["slides.webm"])
    assert [run["ok"] for run in status_of(SAMPLE)["runs"]] == [3]


def test_a_run_can_go_on_from_format_1(tmp_path, quick):
    out = shutil.copytree(SAMPLE, tmp_path / "out")
    assert tinyomni.run(SAMPLES, out, **quick, dry_run=True).planned == {"new": 2}
