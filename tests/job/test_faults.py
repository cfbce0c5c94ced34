"""Whatever is killed, and whenever, the same command ends with one right row for each file.

KILLS=50 makes the seeded run as long as it should be before a release.
"""

import os
import random
import signal
import time

import pytest

import tinyomni
from tests.job.running import HASTY, flags, watch, with_forward
from tests.plan.test_nightly import plainly
from tests.support import by_name, decoded, resolve_settings, rows_of, speech, write_media
from tinyomni.check.samples import make_image
from tinyomni.check.verdict import Record
from tinyomni.engine.runner import Runner
from tinyomni.model.heads import Heads
from tinyomni.model.nn.placement import Placement
from tinyomni.records.request import Speech
from tinyomni.store.parts import open_parts

KILLS = int(os.environ.get("KILLS", 4))
# What their command lines hold. A decoder's turn comes when a run has just begun.
DECODERS = ["media.child", "DecodeActor"]
VICTIMS = ["ModelActor", "tinyomni.cli", *DECODERS, "tinyomni.cli", "ModelActor", "raylet/raylet"]


def texts(rows):
    return {name: (row["status"], row.get("transcript"), row.get("caption")) for name, row in rows.items()}


def unchecked(options):
    """Spares the job its comparison with transformers, which other tests cover."""
    for on_gpu in (False, True):
        Record(resolve_settings(**options).choice, "fp32", on_gpu).save()
    return options


def counting(quick, folder):
    """Options with a projector that notes its process in a file for each window, and the number of windows so far."""
    (calls := folder / "calls").touch()
    pid = "str(__import__('os').getpid()).zfill(9)"
    note = f"print({pid}, file=open({str(calls)!r}, 'a')) or self.proj(x.unfold(1, 5, 5).mean(-1))"
    return unchecked(quick | {"model": with_forward(quick["model"], folder, note)}), lambda: calls.stat().st_size // 10


@pytest.mark.parametrize("out", ["disk", pytest.param("s3", marks=pytest.mark.slow)], indirect=True)
def test_seeded_kills_lose_and_double_nothing(out, quick, tmp_path, request):
    (media := tmp_path / "media").mkdir()
    for number in range(5 * KILLS):
        write_media(media / f"{number}.wav", speech(40 if number % 6 == 5 else 1.5, number))
        make_image(64, 64, number).save(media / f"{number}.png")
    settings, paths = resolve_settings(**quick), sorted(media.iterdir())
    undisturbed = rows_of(Runner(Heads(settings.choice, Placement.best("fp32"))), settings, *paths)
    if out.startswith("s3"):
        request.getfixturevalue("s3").put(str(media), media := f"{out}-media", recursive=True)
    options, heard = counting(quick, tmp_path)
    chance, kills = random.Random(out[:2]), []
    queue = [VICTIMS[(number + out.startswith("s3")) % len(VICTIMS)] for number in range(KILLS // 2)]
    aim = {}

    def interfere(job, process):
        if not queue or queue[0] not in " ".join(process.cmdline()):
            return
        if not aim:  # soon after the model has got going; but decoders end before that
            is_decoder = queue[0] in DECODERS
            aim.update(heard=0 if is_decoder else heard() + chance.randint(1, 30), time=time.monotonic())
            aim["time"] += chance.uniform(0, 1.5) * is_decoder
        if heard() >= aim["heard"] and time.monotonic() >= aim["time"]:
            time.sleep(chance.uniform(0, 0.2))
            process.kill()
            kills.append(queue.pop(0))
            aim.clear()

    for _ in range(KILLS):
        if (done := watch([media, "--out", out, *flags(options)], interfere, HASTY)).returncode == 0:
            break
        parts = open_parts(out)
        assert all(len(parts.table(name)) for name in parts.names())
    assert done.returncode == 0, done.stderr
    print(f"Killed: {kills}")
    assert len(kills) == KILLS // 2
    assert texts(plainly(out)) == texts({path.name: row for path, row in zip(paths, undisturbed, strict=True)})
    assert open_parts(out).sizes("_units") == {}


@pytest.mark.slow
def test_a_stop_keeps_the_finished_part_of_a_long_file(quick, tmp_path):
    options, heard = counting(quick, tmp_path)
    arguments, stops = [write_media(tmp_path / "long.wav", speech(400)), "--out", tmp_path / "out", *flags(options)], []

    def interrupt(job, _):
        if heard() > 130 and not stops:
            stops.append(job.send_signal(signal.SIGTERM))

    stopped = watch(arguments, interrupt)
    assert stopped.returncode == 1 and stopped.stderr.endswith("the same command does the rest.\n"), stopped.stderr
    assert "Traceback" not in stopped.stderr and "SIGTERM" not in stopped.stderr
    before = heard()
    assert watch(arguments).returncode == 0
    (row,) = tinyomni.read(tmp_path / "out").to_pylist()
    assert row["status"] == "ok" and row["segments"][0]["start"] < 1 and row["segments"][-1]["end"] > 399
    assert heard() - before < len(row["segments"]) - 40


@pytest.mark.slow
def test_a_unit_that_kills_the_model_fails_only_its_own_file(quick, tmp_path):
    """The projector dies on one window, and raises an error on another, which it knows by their features."""
    (media := tmp_path / "media").mkdir()
    paths = [write_media(media / f"{number}.wav", speech(1.5, number)) for number in range(6)]
    settings = resolve_settings(**quick)
    heads = Heads(settings.choice, Placement.best("fp32"))
    windows = [Speech(decoded(path, settings.decoding())[0][0].media.mel) for path in paths]
    marks = [float(features[9, 0]) for features in heads.encoder(windows)]
    forward = (
        f"__import__('os')._exit(1) if abs(x[0, 9, 0] - {marks[2]}) < 1e-4 else "
        f"1 / 0 if abs(x[0, 9, 0] - {marks[4]}) < 1e-4 else self.proj(x.unfold(1, 5, 5).mean(-1))"
    )
    options = unchecked(quick | {"model": with_forward(quick["model"], tmp_path, forward)})
    done = watch([media, "--out", tmp_path / "out", "--max-errors=2", *flags(options)])
    assert done.returncode == 0, done.stderr
    assert {name: row["error"] for name, row in by_name(tinyomni.read(tmp_path / "out")).items() if row["error"]} == {
        "2.wav": "a part of this file crashed the model again and again",
        "4.wav": "the model failed (ZeroDivisionError: division by zero)",
    }


def test_a_missing_mount_stops_the_run_early(quick, tmp_path):
    (manifest := tmp_path / "list.txt").write_text("".join(f"/no/mount/{number}.wav\n" for number in range(20_000)))
    with pytest.raises(tinyomni.JobError, match=r"Stopped early, as 50 of the last 50 files failed.*does not exist"):
        tinyomni.run(manifest, tmp_path / "out", **unchecked(quick))
