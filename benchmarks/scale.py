"""How the job scales: very long files, a million-row plan, and many small files. The model is a tiny random one."""

import sys
import tempfile
import time
import wave
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from subprocess import DEVNULL
from typing import Any, NamedTuple

import av
import numpy as np
import psutil
import pyarrow as pa
import yaml

from benchmarks.timing import Row
from tinyomni.catalog.versions import current_versions
from tinyomni.check.samples import make_image, make_sound
from tinyomni.check.verdict import Record
from tinyomni.model.random_checkpoint import SIZES, write_fused, write_whisper
from tinyomni.settings import ResolvedSettings, Settings
from tinyomni.store.parts import open_parts
from tinyomni.store.schema import SCHEMA

_SPEECH = Path(__file__).parents[1] / "manifests/samples/narracion.opus"
_RATE, _PART_ROWS = 16_000, 100_000


class Usage(NamedTuple):
    seconds: float
    peak_bytes: int  # of all the command's processes together
    own_bytes: list[int]  # of its first process, over time
    own_cpu_s: float


def measure(*arguments: Any, every_s: float = 0.5) -> Usage:
    started, peak, own, cpu_s = time.perf_counter(), 0, [], 0.0
    job = psutil.Popen([sys.executable, "-m", "tinyomni", *map(str, arguments)], stdout=DEVNULL, stderr=DEVNULL)
    while psutil.wait_procs([job], every_s)[1]:
        with suppress(psutil.Error):
            own.append(job.memory_info().rss)
            cpu_s = sum(job.cpu_times()[:2])
            others = job.children(recursive=True)
            peak = max(peak, sum(each.memory_full_info().pss for each in [job, *others]) if others else own[-1])
    assert job.returncode == 0, arguments
    return Usage(time.perf_counter() - started, peak, own, cpu_s)


def tiny_config(folder: Path, **options: Any) -> tuple[Path, ResolvedSettings]:
    model = write_fused(folder / "model", "tiny", "relu-pool", SIZES["tiny"]["whisper"]["width"])
    options |= {"model": str(model), "whisper": str(write_whisper(folder / "whisper")), "trust_remote_code": True}
    options |= {"precision": "fp32", "max_speech_tokens": 2, "max_caption_tokens": 2}  # random weights never stop
    settings = Settings.parse(options).resolve()
    Record(settings.choice, "fp32", False).save()
    (folder / "job.yaml").write_text(yaml.safe_dump(options))
    return folder / "job.yaml", settings


def long_rows(_: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        config, _settings = tiny_config(folder)
        for name, write, minutes in (("log.wav", write_log, 600), ("film.mkv", write_film, 60)):
            usages = []
            for length in (minutes // 10, minutes):
                write(folder / name, length)
                usages.append(
                    measure("run", folder / name, "--out", folder / f"{name}-{length}", "--config", config, every_s=2)
                )
            short, long = usages
            note = f"peak memory {long.peak_bytes / 1e9:.2f} GB against {short.peak_bytes / 1e9:.2f} GB"
            yield Row(f"{name}, {minutes} minutes", long.seconds, "a tenth as long", short.seconds, note)


def plan_rows(_: Path, sizes: tuple[int, int] = (100_000, 1_000_000)) -> Iterator[Row]:
    usages = []
    for files in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            config, settings = tiny_config(folder := Path(scratch))
            _write_archive(folder, files, settings)
            usages.append(measure("run", folder / "list.csv", "--out", folder / "out", "--config", config, "--dry-run"))
    small, large = usages
    note = f"peak memory {large.peak_bytes / 1e9:.2f} GB against {small.peak_bytes / 1e9:.2f} GB"
    yield Row(f"Planning {sizes[1]:,} rows, 99% done", large.seconds, f"{sizes[0]:,} rows", small.seconds, note)


def many_rows(_: Path, files: int = 50_000) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        config, _settings = tiny_config(folder := Path(scratch), max_pixels=64 * 64)
        (media := folder / "media").mkdir()
        for number in range(files):
            make_image(64, 64, number).save(media / f"{number}.jpg")
        usage = measure("run", media, "--out", folder / "out", "--config", config, every_s=3)
    quarters = ", ".join(f"{part.max() / 1e6:.0f}" for part in np.array_split(np.array(usage.own_bytes), 4))
    note = f"driver memory by quarter {quarters} MB; its ceiling is {files / usage.own_cpu_s:,.0f} files/s"
    yield Row(f"{files:,} small files", usage.seconds, "the driver's CPU time", usage.own_cpu_s, note)


def write_log(path: Path, minutes: int) -> None:
    """Six seconds of speech each minute. The rest is loud enough that the model must hear it all."""
    resampler = av.AudioResampler("flt", "mono", _RATE)
    with av.open(_SPEECH) as file:
        speech = np.concatenate(
            [out.to_ndarray()[0] for frame in file.decode(audio=0) for out in resampler.resample(frame)]
        )
    minute = np.concatenate([speech, make_sound(60, 0)])[: 60 * _RATE]
    with wave.open(str(path), "wb") as log:
        log.setparams((1, 2, _RATE, 0, "NONE", ""))
        for _ in range(minutes):
            log.writeframes((32_000 * minute).astype("<i2").tobytes())


def write_film(path: Path, minutes: int) -> None:
    """720p H.264 at 25 frames a second: three shots, over and over."""
    with av.open(path, "w") as film:
        stream = film.add_stream("libx264", 25, {"preset": "ultrafast", "g": "50"}, width=1280, height=720)
        shots = [np.asarray(make_image(1500, 720, seed)) for seed in range(3)]
        frames = (shot[:, step : step + 1280].copy() for shot in shots for step in range(200))
        packets = [packet for frame in frames for packet in stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24"))]
        packets += stream.encode(None)
        for number in range(minutes * 60 * 25):
            packet = av.Packet(bytes(source := packets[number % len(packets)]))
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, 25), source.is_keyframe
            packet.pts = packet.dts = number
            film.mux(packet)


def _write_archive(folder: Path, files: int, settings: ResolvedSettings) -> None:
    """Real files, a manifest with two columns of metadata, and an output with rows for all but a hundredth."""
    names = [f"media/{number // 1000:04}/recording-{number:09}.wav" for number in range(files)]
    for number, name in enumerate(names):
        if number % 1000 == 0:
            (folder / name).parent.mkdir(parents=True)
            (first := folder / name).touch()
        else:
            (folder / name).hardlink_to(first)
    (folder / "list.csv").write_text(
        "path,shelf,year\n" + "".join(f"{name},B{i % 97},1987\n" for i, name in enumerate(names))
    )
    done, parts = [f"{folder}/{name}" for name in names[: files * 99 // 100]], open_parts(folder / "out")
    same = {"kind": "audio", "status": "ok", "duration_s": 5.0, "heard_track": 0, "transcript": "Buenos días a todos."}
    for start in range(0, len(done), _PART_ROWS):
        versions = current_versions(done[start : start + _PART_ROWS])
        rows = [same | {"id": path, "uri": path, "source_version": version} for path, version in versions.items()]
        parts.write(
            f"part-000001-x-{start // _PART_ROWS:06}.parquet", pa.Table.from_pylist(rows, SCHEMA), settings.stored()
        )
