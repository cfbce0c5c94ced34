"""Released outputs. Never regenerate the samples: every release must open them, and go on from them.

format-1/ is an output as format 1 was first written. stopped-format-1/ is one that commit 2715dc8 wrote with
OLD_COMMAND, and that was stopped with four of film.webm's units saved.
"""

import gzip
import itertools
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tinyomni
from tests.plan.test_nightly import plainly
from tests.support import assert_covered, by_name, cli
from tinyomni.review.status import status_of
from tinyomni.store.compaction import SMALL_PARTS, compact
from tinyomni.store.parts import format_of, open_parts
from tinyomni.store.schema import SCHEMA

SAMPLE, STOPPED = Path(__file__).with_name("format-1"), Path(__file__).with_name("stopped-format-1")
OLD_COMMAND = "run s3://archive/format-1 --model lite --window-s 3 --word-times --max-caption-tokens 12".split()


def assert_holds(new, old):
    """Fields may have been added at any depth, and are null."""
    if isinstance(old, dict):
        assert old.keys() <= new.keys()
        for name, value in new.items():
            assert_holds(value, old.get(name))
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair)
    else:
        assert new == old


def test_format_1_opens_whole():
    rows = by_name(tinyomni.read(SAMPLE))
    assert_holds(rows, by_name(pq.read_table(SAMPLE)))
    assert {name: row["status"] for name, row in rows.items()} == {
        "bienvenida.opus": "ok", "slides.webm": "ok", "rocket.jpg": "ok", "gone.wav": "error",
    }  # fmt: skip
    assert "biblioteca" in rows["bienvenida.opus"]["transcript"] and rows["bienvenida.opus"]["segments"][0]["words"]
    assert_covered(rows["slides.webm"])
    assert [run["ok"] for run in status_of(SAMPLE)["runs"]] == [3]


@pytest.mark.slow
def test_a_stopped_output_of_format_1_goes_on_with_its_old_command(s3, tmp_path):
    s3.put(f"{STOPPED}/media/", "archive/format-1", recursive=True)
    out = shutil.copytree(STOPPED / "out", tmp_path / "out")
    (page,) = (out / "_units").iterdir()
    saved = gzip.decompress(page.read_bytes()).decode()  # marked, to tell saved text from text that is made again
    page.write_bytes(gzip.compress(saved.replace("Buenas", "GUARDADO").replace("pixelated", "SAVED").encode()))

    done = cli(*OLD_COMMAND, "--out", out)

    assert done.returncode == 0 and "Already done: 2 files" in done.stdout, done.stderr
    table = pq.read_table(out)
    rows = by_name(table)
    film = rows.pop("film.webm")
    assert_holds(rows, by_name(pq.read_table(STOPPED / "out")))
    assert film["segments"][0]["words"][0]["text"] == "GUARDADO" and len(film["segments"]) > 2
    assert ["SAVED" in scene["caption"] for scene in film["scenes"]] == [False, True, True]
    assert film["model"] == rows["talk.opus"]["model"]
    assert_covered(film)
    assert len(table) == 3 and table.schema.equals(SCHEMA) and not any((out / "_units").iterdir())
    assert {format_of(pq.read_schema(part)) for part in out.glob("part-*")} == {2}


def write_older(out, number, rows):
    """A part from before `words`, `pages[].confidence` and `timecode` were added."""

    def without(column, name):
        return pa.list_(pa.struct([field for field in SCHEMA.field(column).type.value_type if field.name != name]))

    types = {"segments": without("segments", "words"), "pages": without("pages", "confidence")}
    schema = pa.schema(
        [(field.name, types.get(field.name, field.type)) for field in SCHEMA if field.name != "timecode"]
    )
    open_parts(out).write(f"part-000001-x-{number:06}.parquet", pa.Table.from_pylist(rows, schema), {"asr": "fused"})


def older_row(name):
    return {"id": name, "uri": name, "status": "ok", "segments": [{"text": name}], "pages": [{"caption": name}]}


def test_parts_that_lack_nested_fields_are_read_and_joined_with_newer_ones(out):
    for number in range(SMALL_PARTS):
        write_older(out, number, [older_row(str(number))])
    parts, words = open_parts(out), [{"start": 0, "end": 1, "text": "Sí"}]
    newer = pa.Table.from_pylist([older_row("new") | {"segments": [{"words": words}]}], SCHEMA)
    parts.write("part-000002-x-000000.parquet", newer, {"asr": "fused"})
    before = by_name(tinyomni.read(out))
    assert [before[name]["segments"][0]["words"] for name in ("0", "new")] == [None, words]
    compact(parts, iter(["part-000003-x-000000"]))
    assert len(parts.names()) == 1 and plainly(out) == before


def test_a_migration_may_be_killed_at_any_write(media, tmp_path, quick, no_ray, monkeypatch):
    for number in range(3):
        write_older(tmp_path / "start", number, [older_row(str(number))])
    old = by_name(tinyomni.read(tmp_path / "start"))
    for allowed in range(6):
        out, writes = shutil.copytree(tmp_path / "start", tmp_path / str(allowed)), itertools.count()

        def replace_or_die(staging, target, writes=writes, allowed=allowed):
            if next(writes) >= allowed:
                raise SystemExit
            return staging.rename(target)

        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(Path, "replace", replace_or_die)
            tinyomni.run(media, out, **quick, word_times=True, redo_stale=True)
        assert old.items() <= by_name(tinyomni.read(out)).items()
        tinyomni.run(media, out, **quick, word_times=True, redo_stale=True)
        rows = plainly(out)
        assert old.items() <= rows.items() and rows["talk.wav"]["segments"][0]["words"]
    rewritten = {part: part.stat().st_mtime_ns for part in out.glob("part-*")}
    tinyomni.run(media, out, **quick, word_times=True)
    assert {part: part.stat().st_mtime_ns for part in out.glob("part-*")} == rewritten


def test_fields_of_a_newer_release_are_never_dropped(media, tmp_path, quick):
    table = pa.Table.from_pylist([older_row("a") | {"mood": "calm"}], SCHEMA.append(pa.field("mood", pa.string())))
    open_parts(out := tmp_path / "out").write("part-000001-x-000000.parquet", table, {})
    assert tinyomni.read(out)["id"].to_pylist() == ["a"]
    with pytest.raises(tinyomni.UsageError, match="newer release"):
        tinyomni.run(media, out, **quick, redo_stale=True)
    assert pq.read_table(out)["mood"].to_pylist() == ["calm"]
