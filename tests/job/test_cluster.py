"""`ray job submit` to a cluster of several nodes on loopback, with logical GPUs and an S3 server."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest

import tinyomni
from tests.job.running import flags
from tests.job.test_faults import counting, unchecked
from tests.servers import SECRET, free_ports
from tests.support import ROOT, speech, write_archive, write_media
from tinyomni.pipeline.session import guarded_environment

BIN = Path(sys.executable).parent


class Cluster:
    def __init__(self, folder, scratch):
        self.folder, self.scratch, self.nodes = folder, scratch, {}
        self.environment = os.environ | guarded_environment(Path(scratch)) | {"PATH": f"{BIN}:{os.environ['PATH']}"}
        self.environment["PYTHONUNBUFFERED"] = "1"
        self.port, self.dashboard, client, agent = free_ports(4)
        options = f"--port={self.port} --dashboard-port={self.dashboard} --ray-client-server-port={client}"
        options += f" --dashboard-agent-listen-port={agent} --min-worker-port=0 --max-worker-port=0"
        options += f" --temp-dir={scratch} --num-cpus=0 --num-gpus=0 --object-store-memory=500000000"
        self._start("head", BIN / "ray", "start", "--head", "--block", *options.split())

    def add(self, name, cpus=0, gpus=0):
        self._start(
            name,
            sys.executable,
            Path(__file__).with_name("worker_node.py"),
            f"127.0.0.1:{self.port}",
            f"{self.scratch}/{name[-1]}",
            cpus,
            gpus,
        )

    def _start(self, name, *command):
        self.nodes[name] = psutil.Popen(list(map(str, command)), env=self.environment, stdout=subprocess.DEVNULL)

    def kill(self, name):
        node = self.nodes.pop(name)
        for process in [*node.children(recursive=True), node]:
            with suppress(psutil.Error):
                process.kill()
        node.wait()

    def job(self, action, *arguments):
        command = [BIN / "ray", "job", action, f"--address=http://127.0.0.1:{self.dashboard}", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, **pipes)

    def submit(self, name, script, *arguments):
        return self.job(
            "submit", f"--submission-id={name}", "--working-dir=.", "--", "python", f"jobs/{script}", *arguments
        )

    def actors(self):
        """The nodes on which each kind of actor lives."""
        found = defaultdict(set)
        for name, node in self.nodes.items():
            for process in node.children(recursive=True):
                with suppress(psutil.Error):
                    for kind in (kind for kind in ("Decode", "Model") if f"{kind}Actor" in " ".join(process.cmdline())):
                        found[kind].add(name)
        return found


def until(condition, job=None):
    deadline = time.monotonic() + 200
    while not condition():
        if job is not None and (job.poll() is not None or time.monotonic() > deadline):
            job.kill()
            pytest.fail(job.communicate()[0][-2000:])
        assert time.monotonic() < deadline + 1
        time.sleep(0.2)


def ended(job):
    log, _ = job.communicate(timeout=300)
    return job.returncode, log


@pytest.fixture(scope="module")
def cluster(s3, tmp_path_factory):
    folder = tmp_path_factory.mktemp("submitted")
    shutil.copytree(ROOT / "jobs", folder / "jobs")
    # With few and small blocks in flight, a short job is enough to need a second GPU.
    patch = "import tinyomni.pipeline.stream as s; s._GPU_CALLS, s._GPU_BLOCK_BYTES = (4, 2, 1), 2**18\n"
    (folder / "jobs/narrow.py").write_text(patch + (folder / "jobs/nightly.py").read_text())
    write_archive(folder / "media")
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch:
        cluster = Cluster(folder, scratch)
        try:
            until(lambda: ended(cluster.job("list"))[0] == 0)
            cluster.add("cpu", cpus=2)
            yield cluster
        finally:
            for name in list(cluster.nodes):
                cluster.kill(name)


def test_a_job_does_not_wait_for_a_gpu_for_ever_or_fall_back_on_cpus(cluster, quick, tmp_path):
    write_media(local := tmp_path / "a.wav", speech(1))
    job = cluster.submit("wait", "caption_corpus.py", local, "--out=s3://archive/none", "--gpu-wait-s=1", *flags(quick))
    code, log = ended(job)
    assert code and "No GPU worker came within 1 s" in log


@pytest.mark.slow
def test_a_cluster_that_will_have_no_gpu_says_that_it_uses_cpus(cluster, quick):
    arguments = ["media/short.wav", "--out=s3://archive/cpus", *flags(unchecked(quick))]
    code, log = ended(cluster.submit("cpus", "caption_corpus.py", *arguments))
    assert code == 0 and "so the model runs on CPUs" in log and "1 ok" in log, log


@pytest.mark.slow
def test_a_job_waits_for_gpus_grows_and_survives_the_loss_of_a_node(cluster, s3, quick, tmp_path):
    media = write_archive(tmp_path / "media")
    write_media(media / "lecture.wav", speech(900))
    s3.put(str(media), "archive/media", recursive=True)
    s3.pipe("archive/list.csv", b"id,path,shelf\npart,media/long.wav,B7\ngone,media/gone.wav,B8\n")
    options, heard = counting(quick, tmp_path)
    inputs = ["s3://archive/media", "s3://archive/list.csv", "media"]
    arguments = [*inputs, "--out=s3://archive/text", "--max-errors=3", "--gpu-wait-s=200", *flags(options)]
    job = cluster.submit("whole", "narrow.py", *arguments)
    until(lambda: s3.exists("archive/text/_pins.json"), job)
    cluster.add("gpu 1", gpus=1)
    until(lambda: len(cluster.actors()) == 2, job)
    assert cluster.actors() == {"Decode": {"cpu"}, "Model": {"gpu 1"}}
    cluster.add("gpu 2", gpus=1)
    until(lambda: len(cluster.actors()["Model"]) == 2, job)
    assert cluster.actors()["Model"] == {"gpu 1", "gpu 2"}
    until(lambda: len(set((tmp_path / "calls").read_text().split()[-60:])) == 2, job)  # only the lecture is left
    cluster.kill("gpu 1")
    code, log = ended(job)
    assert code == 0 and "10 ok, 0 partial, 3 failed" in log and "Runs:" in log, log
    assert "is a local path" in log and SECRET not in log

    rows = {row["id"]: row for row in tinyomni.read("s3://archive/text").to_pylist()}
    assert len(rows) == pq.read_table("archive/text", filesystem=s3).num_rows == 13
    for name in ["broken.mp3", "film.mkv", "long.wav", "más fotos/niña 1.JPG", "short.wav"]:
        uploaded, stored = rows[f"media/{name}"], rows[f"s3://archive/media/{name}"]
        assert (uploaded["transcript"], uploaded["caption"]) == (stored["transcript"], stored["caption"])
    assert rows["part"]["transcript"] and rows["part"]["metadata"] == [("shelf", "B7")]
    assert max(gap["end"] - gap["start"] for gap in rows["s3://archive/media/lecture.wav"]["gaps"]) < 8

    options_of_export = ["--format=webdataset", "--to=s3://archive/set", "--keep-flagged", "--min-rate=0"]
    code, log = ended(cluster.submit("set", "build_dataset.py", "s3://archive/text", *options_of_export))
    facts = json.loads(s3.cat("archive/set/export.json"))
    assert code == 0 and {each["kind"] for each in facts["counts"]} == {"audio", "image", "scene"}, log
    assert facts["dropped"]["duplicate"]["image"] == 1 and "source changed or unreadable" not in facts["dropped"]

    before = heard()
    job = cluster.submit("stop", "narrow.py", f"{inputs[0]}/lecture.wav", "--out=s3://archive/half", *flags(options))
    until(lambda: heard() > before + 40, job)
    ended(cluster.job("stop", "stop"))
    ended(job)
    assert s3.ls("archive/half/_units")
    assert json.loads(s3.cat(s3.ls("archive/half/_runs")[0]))["outcome"] in ("stopped", "unfinished")
    until(lambda: not cluster.actors())


def test_a_relative_output_is_refused(cluster, quick):
    code, log = ended(cluster.submit("relative", "caption_corpus.py", "media", "--out=results", *flags(quick)))
    assert code and "--out results would be lost with Ray's temporary working folder" in log
