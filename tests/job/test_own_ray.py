"""The whole job on one machine, with the Ray that it starts for itself."""

import os
import re
import socket
from contextlib import suppress
from ipaddress import ip_address
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

import tinyomni
from tests.job.running import watch, with_forward
from tests.support import FP32, by_name, cli, resolve_settings, rows_of, write_archive
from tinyomni.engine.runner import Runner
from tinyomni.model.heads import Heads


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
    settings = resolve_settings(max_speech_tokens=6, max_caption_tokens=6, **models)
    stored = pq.read_table(first.out).to_pylist()
    expected = rows_of(Runner(Heads(tiny, FP32)), settings, *(row["uri"] for row in stored))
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


@pytest.mark.slow
def test_the_job_stops_if_the_engine_and_transformers_disagree(tiny, first, tmp_path):
    model = with_forward(tiny.backbone.name, tmp_path, "self.net(nn.functional.dropout(x))")
    with pytest.raises(tinyomni.JobError, match=r"disagree .*audio: fp32 logits"):
        tinyomni.run(first.media, tmp_path / "out", model=model, whisper=tiny.whisper.name, trust_remote_code=True)
    assert not list((tmp_path / "out").glob("*.parquet"))
