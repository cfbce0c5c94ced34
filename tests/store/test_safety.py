"""Crashes, second runs, and folders that are not ours."""

import errno
import itertools
import os
import shutil
import threading
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tinyomni
from tests.plan.test_nightly import plainly
from tests.support import speech, write_media
from tinyomni.storage import lock
from tinyomni.storage.folder import Folder
from tinyomni.store import compaction
from tinyomni.store.output import claim
from tinyomni.store.parts import open_parts
from tinyomni.store.schema import FORMAT_KEY, SCHEMA


def test_a_full_disk_at_any_write_loses_and_doubles_nothing(media, tmp_path, quick, no_ray, monkeypatch):
    """The night replaces a row, prunes one and joins parts. Each try lets one more change through."""
    monkeypatch.setattr(compaction, "SMALL_PARTS", 2)
    tinyomni.run(media, start := tmp_path / "start", **quick)
    write_media(media / "talk.wav", speech(2))
    (media / "photo.png").unlink()
    for allowed in itertools.count():
        out, changes = shutil.copytree(start, tmp_path / str(allowed)), itertools.count()

        def guard(changes=changes, allowed=allowed):
            if next(changes) >= allowed:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with monkeypatch.context() as patch:
            patch.setattr(Folder, "guard", property(lambda _, guard=guard: guard, lambda *_: None), raising=False)
            try:
                tinyomni.run(media, out, **quick, prune=True)
                break
            except tinyomni.JobError as error:
                assert "No space left on device" in str(error)
        assert {"talk.wav", "film.mkv"} <= {uri.rpartition("/")[2] for uri in tinyomni.read(out)["uri"].to_pylist()}
        tinyomni.run(media, out, **quick, prune=True)
        assert {name: row["duration_s"] for name, row in plainly(out).items()} == {"film.mkv": 1, "talk.wav": 2}
    assert allowed >= 7


def test_a_reader_sees_each_row_once_while_rows_move(tmp_path):
    parts, names = open_parts(tmp_path), (f"part-000001-x-{number:06}.parquet" for number in itertools.count())

    def write(ids):
        parts.write(next(names), pa.Table.from_pylist([{"id": str(id_)} for id_ in ids], SCHEMA), {})

    def churn():
        for turn in range(12):
            write([turn % 10])
            compaction.drop_rows(parts)
            time.sleep(0.1)

    write(range(10))
    (thread := threading.Thread(target=churn)).start()
    while thread.is_alive():
        assert sorted(tinyomni.read(tmp_path, ["id"])["id"].to_pylist()) == list("0123456789")


def test_a_second_run_is_refused_only_while_the_first_lives(media, out, quick, no_ray):
    with claim(open_parts(out)), pytest.raises(tinyomni.UsageError, match="Another run is writing"):
        tinyomni.run(media, out, **quick)
    assert tinyomni.run(media, out, **quick).ok == 3


def test_a_lease_from_another_machine_holds_only_while_it_is_renewed(s3, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "RENEW_S", 0.1)
    monkeypatch.setattr(lock, "LEASE_S", 1.5)
    monkeypatch.setattr(lock, "_process", lambda _: {"machine": os.urandom(4).hex(), "pid": 1, "started": 0})
    first, second = (open_parts(f"s3://archive/{tmp_path.name}") for _ in range(2))
    with claim(first):
        with pytest.raises(tinyomni.UsageError, match="Another run"), claim(second):
            pass
        first.guard.__self__.ended.set()  # as if its machine were frozen
        with claim(second), pytest.raises(tinyomni.JobError, match="another has taken over"):
            first.publish("_late", b"")


@pytest.mark.parametrize("name", ["notes.txt", "_delta_log", "part-000001-x-000000.parquet"])
def test_someone_elses_folder_is_not_touched(media, tmp_path, quick, name):
    (out := tmp_path / "theirs").mkdir()
    pq.write_table(pa.table({"id": ["1"]}), out / name)
    with pytest.raises(tinyomni.UsageError, match=r"holds other files|is not tinyomni's"):
        tinyomni.run(media, out, **quick)
    assert [path.name for path in out.iterdir()] == [name]


def test_a_newer_format_is_refused(tmp_path):
    table = pa.Table.from_pylist([], SCHEMA.with_metadata({FORMAT_KEY: "99"}))
    pq.write_table(table, tmp_path / "part-000001-x-000000.parquet")
    with pytest.raises(tinyomni.UsageError, match="newer release"):
        tinyomni.read(tmp_path)


def test_an_output_that_cannot_be_reached_is_not_taken_for_an_empty_one(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(tinyomni.UsageError, match="Too many levels of symbolic links"):
        tinyomni.read(tmp_path / "loop/out")
