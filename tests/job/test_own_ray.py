"""The whole job on one machine, with the Ray that it starts for itself."""

import os
import re
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from ipaddress import ip_address
from types import SimpleNamespace

import psutil
import pyarrow.parquet as pq
import pytest

import tinyomni
from tests.support import COMMAND, FP32, by_name, cli, recipe_of, rows_of, speech, write_archive, write_media
from tinyomni.engine.runner import Runner
from tinyomni.model.heads import Heads


def watch(arguments, look=lambda job, process: None, **options):
    """Runs the job, shows `look` each of its processes again and again, and checks that none is left."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    job, seen = psutil.Popen([*COMMAND, "run", *map(str, arguments)], **pipes, **options), set()
    deadline = time.monotonic() + 400
    try:
        while job.poll() is None:
            assert time.monotonic() < deadline
            with suppress(psutil.Error):
                for process in [job, *job.children(recursive=True)]:
                    seen.add(process)
                    look(job, process)
            time.sleep(0.3)
        _, left = psutil.wait_procs(seen - {job}, 15)
        assert [process.cmdline() for process in left if process.status() != psutil.STATUS_ZOMBIE] == []
    finally:
        for process in seen:
            with suppress(psutil.Error):
                process.kill()
    return subprocess.CompletedProcess(arguments, job.returncode, *job.communicate())


def with_forward(choice, folder, expression):
    """A copy of the checkpoint, whose projector returns `expression`."""
    code = shutil.copytree(choice.backbone.name, folder / "model") / "audio_projector.py"
    code.write_text(code.read_text().replace("self.net(x)", expression))
    return code.parent


@pytest.fixture(scope="module")
def first(tmp_path_factory, tiny_options):
    """One run, with an empty home, and with all HTTP sent to a socket that only records."""
    folder = tmp_path_factory.mktemp("job")
    run = SimpleNamespace(media=write_archive(folder / "media"), out=folder / "out", home=folder / "home")
    run.addresses, run.auth_modes = set(), set()
    run.home.mkdir()

    def look(_, process):
        for connection in process.net_connections("tcp"):
            run.addresses.update(end.ip for end in (connection.laddr, connection.raddr) if end)
        if process.name() in ("gcs_server", "raylet"):
            run.auth_modes.add(process.environ().get("RAY_AUTH_MODE"))

    with socket.create_server(("127.0.0.1", 0), backlog=64) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        environment = os.environ | {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1,localhost"}
        environment |= {"HOME": str(run.home), "HF_ASSETS_CACHE": str(folder / "assets")}
        run.done = watch([run.media, "--out", run.out, *tiny_options], look, env=environment)
        proxy.setblocking(False)
        run.calls = []
        with suppress(BlockingIOError):
            run.calls.append(proxy.accept()[0].recv(200))
    return run


def test_every_input_gets_exactly_one_row(first):
    table = pq.read_table(first.out)
    rows = by_name(table)
    assert len(table) == 5
    assert {name: (row["kind"], row["status"], row["duration_s"]) for name, row in rows.items()} == {
        "short.wav": ("audio", "ok", 2),
        "long.wav": ("audio", "ok", 25),
        "film.mkv": ("video", "ok", 8),
        "niña 1.JPG": ("image", "ok", None),
        "broken.mp3": (None, "error", None),
    }
    assert [(scene["start"], scene["end"]) for scene in rows["film.mkv"]["scenes"]] == [(0, 4), (4, 8)]
    assert rows["film.mkv"]["transcript"] and rows["niña 1.JPG"]["transcript"] is None
    assert tinyomni.read(first.out).sort_by("id").equals(table.sort_by("id"))


def test_each_row_holds_its_own_files_text(first, tiny):
    models = {"model": tiny.backbone.name, "whisper": tiny.whisper.name, "trust_remote_code": True}
    recipe = recipe_of(max_speech_tokens=6, max_caption_tokens=6, **models)
    stored = pq.read_table(first.out).to_pylist()
    expected = rows_of(Runner(Heads(tiny, FP32)), recipe, *(row["uri"] for row in stored))
    texts = [[(row.get("transcript"), row.get("caption")) for row in rows] for rows in (stored, expected)]
    assert texts[0] == texts[1] and len(set(texts[0])) == 5


def test_the_user_sees_progress_and_a_summary_and_nothing_of_ray(first):
    ours = ("Skipping 2 hidden or sidecar files.", "Doing 5 files with ", "This checkpoint is new here")
    lines = first.done.stderr.splitlines()
    assert [line[: len(start)] for line, start in zip(lines, ours, strict=False)] == list(ours)
    assert [line for line in lines[3:] if line[1:9] != "/5 files"] == []
    assert "0:00:35 of media" in lines[-1]
    assert "4 ok, 0 partial, 1 failed" in first.done.stdout.splitlines()[0]
    assert "broken.mp3: not an audio, image or video file" in first.done.stdout
    assert re.search(r"Limited by .* One model actor needs [\d.]+ decode cores", first.done.stdout)
    assert first.done.returncode == 1  # one in five is more than --max-errors allows


def test_ray_stays_on_loopback_with_a_token_calls_nobody_and_leaves_home_alone(first):
    assert first.addresses and all(ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in first.addresses)
    assert first.auth_modes == {"token"}
    assert first.calls == []
    assert [path for path in first.home.iterdir() if path.name != ".nv"] == []  # CUDA's own cache


def test_a_run_with_nothing_to_do_starts_no_ray(first, tiny_options):
    done = cli("run", first.media, "--out", first.out, *tiny_options, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0
    assert "Already done: 5 files; --retry-failed redoes the 1 with errors." in done.stdout
    assert "ray" not in done.stderr.split()


def test_a_killed_model_actor_and_a_stopped_driver_lose_and_double_nothing(tiny, tiny_options, tmp_path):
    (media := tmp_path / "media").mkdir()
    for number in range(150):
        write_media(media / f"{number}.wav", speech(1.5, number))
    # The projector notes who calls it, which tells how far the job has come.
    (calls := tmp_path / "calls").touch()
    note = f"print(__import__('os').getpid(), file=open({str(calls)!r}, 'a')) or self.net(x)"
    arguments = [media, "--out", tmp_path / "out", *tiny_options, "--model", with_forward(tiny, tmp_path, note)]
    killed, interrupted = [], []

    def interfere(job, _):
        callers = calls.read_text().split()
        if len(callers) > 20 and not killed:
            killed.append(int(callers[-1]))
            os.kill(killed[0], signal.SIGKILL)
        elif len(callers) > 100 and not interrupted:
            interrupted.append(job.send_signal(signal.SIGINT))

    stopped = watch(arguments, interfere)
    assert stopped.returncode == 1, stopped.stderr
    assert stopped.stderr.endswith("the same command does the rest.\n") and "Traceback" not in stopped.stderr
    saved = len(pq.read_table(tmp_path / "out"))
    assert 0 < saved < 150

    done = watch(arguments)
    assert done.returncode == 0, done.stderr
    assert f"Already done: {saved} files" in done.stdout and "checkpoint is new" not in done.stderr
    rows = pq.read_table(tmp_path / "out").to_pylist()
    assert sorted(row["uri"] for row in rows) == sorted(map(str, media.iterdir()))
    assert all(row["status"] == "ok" and row["transcript"] for row in rows)


def test_the_job_stops_if_the_engine_and_transformers_disagree(tiny, first, tmp_path):
    model = with_forward(tiny, tmp_path, "self.net(nn.functional.dropout(x))")
    with pytest.raises(tinyomni.JobError, match=r"disagree .*audio: fp32 logits"):
        tinyomni.run(first.media, tmp_path / "out", model=model, whisper=tiny.whisper.name, trust_remote_code=True)
    assert not list((tmp_path / "out").glob("*.parquet"))
