"""The same command, night after night."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

import tinyomni
from tests.support import by_name, cli, speech, write_media
from tinyomni.model.hub import checkpoint
from tinyomni.settings import ResolvedSettings, Settings
from tinyomni.store.compaction import SMALL_PARTS
from tinyomni.store.parts import open_parts
from tinyomni.store.pins import Pins


def plainly(out):
    """As a reader that knows nothing of replaced rows sees them."""
    parts = open_parts(out)
    parts.storage.invalidate_cache()
    table = pq.read_table(parts.root, filesystem=parts.storage)
    assert len(set(table["id"].to_pylist())) == len(table)
    return by_name(table)


def test_only_new_and_replaced_files_are_done(media, out, quick, no_ray):
    tinyomni.run(media, out, **quick)
    before = plainly(out)
    write_media(media / "talk.wav", speech(2, 3))
    write_media(media / "new.wav", speech(1))
    (media / "photo.png").unlink()
    assert tinyomni.run(media, out, **quick).planned == {"new": 1, "changed": 1}
    assert tinyomni.run(media, out, **quick).already_done == 3
    assert no_ray[1:] == [["new.wav", "talk.wav"]]
    after = plainly(out)
    assert after["talk.wav"]["duration_s"] == 2 and after["photo.png"] == before["photo.png"]


def test_a_missing_file_is_retried_once_it_is_there_and_a_bad_one_on_request(media, tmp_path, quick, no_ray):
    (media / "bad.mp3").write_text("not sound")
    (manifest := media / "list.txt").write_text("bad.mp3\nlate.wav\n")
    for _ in range(2):
        tinyomni.run(manifest, tmp_path / "out", **quick)
    assert [row["error_kind"] for row in plainly(tmp_path / "out").values()] == ["permanent", "transient"]
    write_media(media / "late.wav", speech(1))
    tinyomni.run(manifest, tmp_path / "out", **quick)
    tinyomni.run(manifest, tmp_path / "out", **quick, retry_failed=True)
    assert no_ray == [["bad.mp3", "late.wav"], ["late.wav"], ["bad.mp3"]]
    assert plainly(tmp_path / "out")["late.wav"]["status"] == "ok"


def test_a_failed_redo_keeps_the_good_row(media, tmp_path, quick, no_ray):
    tinyomni.run(media, tmp_path / "out", **quick)
    before = plainly(tmp_path / "out")
    (media / "talk.wav").write_text("ruined")
    assert tinyomni.run(media, tmp_path / "out", **quick).failed == 1
    assert plainly(tmp_path / "out") == before


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        ({"image_prompt": "¿Qué hay?"}, ["photo.png"]),
        ({"video_prompt": "¿Qué pasa?"}, ["film.mkv"]),
        ({"word_times": True}, ["film.mkv", "talk.wav"]),
        ({"max_caption_tokens": 2}, ["film.mkv", "photo.png"]),
    ],
)
def test_other_settings_stop_the_run_and_redo_stale_does_only_what_they_affect(
    media, tmp_path, quick, no_ray, change, redone
):
    tinyomni.run(media, out := tmp_path / "out", **quick)
    film = plainly(out)["film.mkv"]
    option = next(iter(change)).replace("_", "-")
    with pytest.raises(tinyomni.UsageError, match=f"--{option} was .*--redo-stale would redo {len(redone)} file"):
        tinyomni.run(media, out, **quick | change)
    tinyomni.run(media, out, **quick | change, redo_stale=True)
    tinyomni.run(media, out, **quick | change)
    assert no_ray[1:] == [redone] and len(plainly(out)) == 3
    kept, changed = ("scenes", "segments") if "word_times" in change else ("segments", "scenes")
    after = plainly(out)["film.mkv"]
    assert after[kept] == film[kept] and (after[changed] != film[changed]) == ("film.mkv" in redone)


def test_other_settings_stop_a_run_of_only_new_files_too(media, tmp_path, quick, no_ray):
    tinyomni.run(media / "photo.png", out := tmp_path / "out", **quick)
    with pytest.raises(tinyomni.UsageError, match="leave 1 row outside these inputs"):
        tinyomni.run(media / "talk.wav", out, **quick, image_prompt="¿Qué hay?")
    tinyomni.run(media / "talk.wav", out, **quick, image_prompt="¿Qué hay?", redo_stale=True)
    assert tinyomni.run(media / "film.mkv", out, **quick, image_prompt="¿Qué hay?").ok == 1


def test_an_output_keeps_to_its_revision_without_asking_the_hub(tmp_path, lite, monkeypatch):
    Pins().updated([lite.choice.backbone], {}, {}).save(parts := open_parts(tmp_path))
    pinned, asked = Pins.load(parts).pinned(), []
    monkeypatch.setattr(checkpoint.Checkpoint, "_of_hub", lambda *wanted: asked.append(wanted))
    assert checkpoint.Checkpoint.resolve("lite", pinned) == lite.choice.backbone and asked == []
    checkpoint.Checkpoint.resolve("lite@main", pinned)
    assert asked == [(lite.choice.backbone.name, "main")]


def test_prune_removes_only_what_has_gone_from_a_listed_folder(media, out, tmp_path, quick, no_ray):
    elsewhere, hidden = (
        shutil.copy(media / "photo.png", path) for path in (tmp_path / "other.png", media / ".hid.png")
    )
    tinyomni.run([media, elsewhere, hidden], out, **quick)
    for path in (elsewhere, media / "talk.wav"):
        path.unlink()
    assert tinyomni.run(media, out, **quick, prune=True).pruned == 1
    assert sorted(plainly(out)) == [".hid.png", "film.mkv", "other.png", "photo.png"]
    with pytest.raises(tinyomni.UsageError, match="only under an INPUT that is a folder"):
        tinyomni.run(media / "photo.png", out, **quick, prune=True)
    for path in (hidden, media / "film.mkv"):
        path.unlink()
    with pytest.raises(tinyomni.UsageError, match="add --max-prune 2"):
        tinyomni.run(media, out, **quick, prune=True)
    assert tinyomni.run(media, out, **quick, prune=True, max_prune=2).pruned == 2


def test_a_dry_run_says_why_and_writes_nothing(media, tmp_path, quick, no_ray):
    out = tmp_path / "out"
    assert "Would do 3 files (new):" in str(tinyomni.run(media, out, **quick, dry_run=True))
    assert not out.exists()
    tinyomni.run(media, out, **quick)
    write_media(media / "talk.wav", speech(2))
    before = {path: path.stat().st_mtime_ns for path in out.rglob("*")}
    preview = str(tinyomni.run(media, out, **quick, image_prompt="¿Qué hay?", dry_run=True))
    assert f"(changed since it was done):\n  {media}/talk.wav" in preview
    assert f"(made with other settings):\n  {media}/photo.png" in preview
    assert {path: path.stat().st_mtime_ns for path in out.rglob("*")} == before and len(no_ray) == 1


def test_small_parts_are_joined_and_status_tells_the_history(media, out, quick, no_ray):
    for night in range(SMALL_PARTS):
        (media / f"{night}.mp3").write_text("not sound")
        tinyomni.run(media, out, **quick)
    assert len(open_parts(out).names()) == 1 and len(plainly(out)) == 3 + SMALL_PARTS
    status = json.loads(cli("status", out, "--json").stdout)
    assert status["statuses"] == {"ok": 3, "partial": 0, "error": 8} and status["media_hours"] == pytest.approx(
        2 / 3600
    )
    assert [(error["files"], error["kind"]) for error in status["errors"]] == [(8, "permanent")]
    assert [(run["outcome"], run["ok"], run["failed"]) for run in status["runs"][:2]] == [
        ("done", 3, 1),
        ("done", 0, 1),
    ]
    assert "8  not an audio, image or video file" in cli("status", out).stdout


def test_an_output_keeps_the_defaults_that_made_it(media, tmp_path, quick, no_ray, monkeypatch):
    options = {name: value for name, value in quick.items() if name != "window_s"}
    tinyomni.run(media, out := tmp_path / "out", **options)
    for name, default in {"word_times": True, "window_s": {"fused": 5.0}, "frame_pixels": 5000}.items():
        monkeypatch.setattr(Settings.model_fields[name], "default", default)
    write_media(media / "new.wav", speech(1))
    assert tinyomni.run(media, out, **options).planned == {"new": 1}
    tinyomni.run(media, tmp_path / "new", **options)
    words = [plainly(each)["new.wav"]["segments"][0]["words"] for each in (out, tmp_path / "new")]
    assert words[0] is None and words[1]
    with pytest.raises(tinyomni.UsageError, match="--word-times was False, is True"):
        tinyomni.run(media, out, **options, word_times=True)


def test_leaving_out_an_option_that_was_given_is_a_change(media, tmp_path, quick, no_ray):
    tinyomni.run(media, tmp_path / "out", **quick, word_times=True)
    with pytest.raises(tinyomni.UsageError, match="--word-times was True, is False"):
        tinyomni.run(media, tmp_path / "out", **quick)


def test_a_new_option_makes_rows_stale_only_if_the_user_sets_it(media, tmp_path, quick, no_ray, monkeypatch):
    with monkeypatch.context() as older_release:
        stored = ResolvedSettings.stored
        older_release.setattr(ResolvedSettings, "stored", lambda s: without(stored(s), "max_pixels"))
        tinyomni.run(media, out := tmp_path / "out", **quick)
    assert tinyomni.run(media, out, **quick).already_done == 3
    assert tinyomni.run(media, out, **quick, max_pixels=5000, dry_run=True).planned == {"stale": 1}


def without(settings, name):
    return {key: value for key, value in settings.items() if key != name}
