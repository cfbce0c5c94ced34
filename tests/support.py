"""Small media files made from scratch, and the ways in which tests call the product."""

import json
import re
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import torch

from tinyomni.catalog.manifest import make_entry
from tinyomni.check.samples import make_image
from tinyomni.media.decode import decode
from tinyomni.media.stills.image import configure_pillow
from tinyomni.model.nn.placement import Placement
from tinyomni.records.geometry import Geometry
from tinyomni.records.units import DecodeSettings
from tinyomni.rows.row import make_row
from tinyomni.settings import Settings
from tinyomni.transcribe.caption import BLANK
from tinyomni.transcribe.task import unit_task

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "manifests/samples"
FP32 = Placement(Placement.best().device, torch.float32)
BF16 = Placement(FP32.device, torch.bfloat16)
SETTINGS = DecodeSettings(10, 80, Geometry(32, 0, 640 * 480, 3), Geometry(32, 0, 128 * 96, 3), 4)
LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1"}
COMMAND = [sys.executable, "-m", "tinyomni"]

configure_pillow()


def cli(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)


def decoded(path, settings=SETTINGS, **part):
    *units, info = decode(make_entry(str(path), **part), settings)
    return units, info


def samples_of(path):
    resampler = av.AudioResampler("flt", "mono", 16_000)
    with av.open(path) as file:
        return np.concatenate([out.to_ndarray()[0] for f in file.decode(audio=0) for out in resampler.resample(f)])


def speech(seconds=None, seed=0):
    """The welcome sample; or that long a stretch of both samples, from a place that depends on the seed."""
    welcome = samples_of(SAMPLES / "bienvenida.opus")
    if seconds is None:
        return welcome
    both = np.concatenate([welcome, samples_of(SAMPLES / "narracion.opus")])
    return np.resize(np.roll(both, -3571 * seed), round(16_000 * seconds))


def silence(seconds):
    return np.zeros(round(16_000 * seconds), np.float32)


def resolve_settings(**options):
    return Settings.parse(options).resolve()


def rows_of(runner, settings, *paths, **part):
    """What a job would store for these files, without Ray."""
    return rows_for(runner, settings, [make_entry(str(path), **part) for path in paths])


def rows_for(runner, settings, entries):
    files = [(items[:-1], items[-1]) for entry in entries for items in [list(decode(entry, settings.decoding()))]]
    results = iter(
        runner.run_here(unit_task(unit, settings) for units, _ in files for unit in units if unit.media is not None)
    )
    return [
        make_row(
            entry,
            [BLANK.for_unit(u) if u.media is None else next(results) for u in units],
            info,
            settings.choice,
            settings.terms.digest,
        )
        for entry, (units, info) in zip(entries, files, strict=True)
    ]


def assert_covered(row):
    parts = sorted(row["segments"] + row["gaps"], key=lambda part: (part["start"], part["end"]))
    start = row["range_start"] or 0
    assert [part["start"] for part in parts] == [start, *(part["end"] for part in parts[:-1])]
    assert parts[-1]["end"] == pytest.approx(start + row["duration_s"], abs=0.002)


def write_media(
    path, *tracks, shots=(), rate=16_000, codec="pcm_f32le", sound_starts=0, rotation=None, timecode=None, **options
):
    """Each track is samples [count] or [channels, count]. Each shot is a Pillow image and its length in seconds."""
    with av.open(path, "w", options=options) as container:
        if shots:
            video = container.add_stream("mpeg4", rate=4, width=shots[0][0].width, height=shots[0][0].height)
            video.cctx.bit_rate = 4_000_000
            if timecode:
                video.metadata["timecode"] = timecode
            if rotation is not None:
                video.set_display_rotation(rotation)
        tracks = [np.atleast_2d(samples).astype(np.float32) for samples in tracks]
        coding = {"aac_coder": "fast"} if codec == "aac" else {}  # the default one can hang after digital silence
        streams = [container.add_stream(codec, rate, coding, layout=LAYOUTS[len(t)]) for t in tracks]
        for image, seconds in shots:
            for _ in range(round(4 * seconds)):
                container.mux(video.encode(av.VideoFrame.from_image(image)))
        if shots:
            container.mux(video.encode(None))
        for stream, samples in zip(streams, tracks, strict=True):
            for start in range(0, samples.shape[1], 1600):
                frame = av.AudioFrame.from_ndarray(samples[:, start : start + 1600].copy(), "fltp", stream.cctx.layout)
                frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), start + sound_starts * rate
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
    return path


def write_archive(folder):
    """One file of each kind, one that is not media, and two that a listing skips."""
    (folder / "más fotos").mkdir(parents=True)
    write_media(folder / "short.wav", speech(2, 1))
    write_media(folder / "long.wav", speech(25, 2))
    write_media(folder / "film.mkv", speech(8, 3), shots=[(make_image(128, 96, seed), 4) for seed in (4, 5)])
    make_image(200, 150, 6).save(folder / "más fotos/niña 1.JPG", "JPEG")
    (folder / "broken.mp3").write_bytes(b"This is not sound. " * 50)
    (folder / "notes.txt").write_text("a sidecar")
    (folder / ".DS_Store").write_bytes(b"hidden")
    return folder


def by_name(table):
    return {Path(row["uri"]).name: row for row in table.to_pylist()}


def words(text):
    return re.sub(r"[^\w\s]", "", text.lower())


def references(folder):
    lines = map(json.loads, (folder / "references.jsonl").read_text().splitlines())
    return {folder / line["path"]: line for line in lines}
