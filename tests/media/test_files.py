"""Whole files: real ones in awkward formats, bad ones, and ones that break the decoder."""

import json
import os
import signal
import struct
import zlib
from fractions import Fraction

import av
import pytest
from PIL import Image

from tests.support import SETTINGS, decoded, write_media
from tinyomni.catalog.manifest import make_entry
from tinyomni.check.samples import make_image, make_sound
from tinyomni.media.child import DecoderProcess


def test_real_formats_have_the_right_kind_size_and_duration(corpus):
    for facts in map(json.loads, (corpus / "formats/files.jsonl").read_text().splitlines()):
        name = facts["path"]
        _, info = decoded(corpus / "formats" / name)
        assert (info.kind, info.problems) == (facts["kind"], []), name
        if "width" in facts:
            width = 853 if "sample_aspect_ratio" in facts else facts["width"]
            assert (info.width, info.height) == (width, facts["height"]), name
        if facts.get("duration_s"):
            duration = 1.1 if name == "sample_fragmented.mp4" else facts["duration_s"]
            assert info.duration_s == pytest.approx(duration, abs=0.35), name  # codec padding is cut


def test_kind_follows_content_not_extension(tmp_path):
    make_image(64, 64, 0).save(tmp_path / "picture.mp3", "PNG")
    write_media(tmp_path / "sound.wav", make_sound(1, 0)).rename(tmp_path / "sound.jpg")
    assert [decoded(tmp_path / name)[1].kind for name in ("picture.mp3", "sound.jpg")] == ["image", "audio"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "does not exist"), (b"", "is empty"), (b"<html>Not found</html>" * 99, "not an audio, image or video")],
)
def test_an_unreadable_file_says_why(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "file.mp4").write_bytes(content)
    units, info = decoded(tmp_path / "file.mp4")
    assert (units, info.kind) == ([], None)
    assert cause in info.problems[0]


def test_half_a_photo_is_a_problem(tmp_path):
    make_image(640, 480, 0).save(path := tmp_path / "photo.jpg")
    path.write_bytes(path.read_bytes()[:9000])
    units, info = decoded(path)
    assert units == [] and "truncated" in info.problems[0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.ffconcat", "ffconcat version 1.0\nfile other.mp3\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nother.mp3\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    assert decoded(write_media(tmp_path / "other.mp3", make_sound(2, 0), codec="mp3"))[0]
    (tmp_path / name).write_text(text)
    units, info = decoded(tmp_path / name)
    assert units == [] and info.problems


@pytest.mark.parametrize(
    ("fate", "times", "cause"),
    [(signal.SIGKILL, 1, ""), (signal.SIGKILL, 2, "crashed"), (signal.SIGSTOP, 1, "no progress")],
)
def test_a_decoder_that_dies_or_hangs_costs_one_file_at_most(tmp_path, fate, times, cause):
    entry = make_entry(str(write_media(tmp_path / "long.wav", make_sound(120, 0))))
    decoder = DecoderProcess(SETTINGS, stall_s=3)
    try:
        items, victims = [], set()
        for item in decoder.decode(entry):
            items.append(item)
            if len(victims) < times and decoder.process.pid not in victims:
                victims.add(decoder.process.pid)
                os.kill(decoder.process.pid, fate)
        assert cause in items[-1].problems[0] if cause else sum(len(unit.media) for unit in items[:-1]) == 6000
        assert items[-1].source_version  # or each later run would take the file for a changed one
        *units, info = decoder.decode(entry)
        assert (sum(len(unit.media) for unit in units), info.problems) == (6000, [])
    finally:
        decoder.close()


@pytest.mark.parametrize("wrong", ["jpg", "PNG", "wav", "mp4", "tga", "aac", "gsm", "ts", "bin", ""])
def test_a_wrong_extension_changes_nothing(tmp_path, wrong):
    for name, codec in (("a.mp3", "mp3"), ("a.m4a", "aac"), ("a.aac", "aac"), ("a.wav", "pcm_s16le")):
        path = write_media(tmp_path / name, make_sound(2, 0), codec=codec).rename(tmp_path / f"b.{wrong}")
        _, info = decoded(path)
        assert (info.kind, info.problems, info.duration_s) == ("audio", [], pytest.approx(2, abs=0.2)), name


def png_that_declares(path, side):
    """A black picture, which takes a thousandth of its size on disk."""

    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    rows = zlib.compress(bytes(min(side, 64) * (1 + 3 * side)))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + rows) + chunk(b"IEND"))
    return make_entry(str(path))


def test_a_picture_that_bloats_the_decoder_costs_one_file(tmp_path):
    decoder = DecoderProcess(SETTINGS, memory_bytes=2**30)
    try:
        assert (
            "the limit is 500,000,000"
            in next(decoder.decode(png_that_declares(tmp_path / "a.png", 30_000))).problems[0]
        )
        assert (
            "needs more than the limit"
            in next(decoder.decode(png_that_declares(tmp_path / "b.png", 20_000))).problems[0]
        )
        Image.new("L", (20_000, 15_000)).save(tmp_path / "scan.jpg")
        *_, info = decoder.decode(make_entry(str(tmp_path / "scan.jpg")))
        assert (info.problems, info.width) == ([], 20_000)
    finally:
        decoder.close()


def test_a_recording_past_the_limit_is_refused_before_it_is_decoded(tmp_path):
    with av.open(path := tmp_path / "endless.mkv", "w") as container:
        stream = container.add_stream("mjpeg", 1, width=64, height=48, pix_fmt="yuvj420p")
        for hour in range(0, 120, 10):
            frame = av.VideoFrame.from_image(make_image(64, 48, hour))
            frame.pts, frame.time_base = 3600 * hour, Fraction(1)
            container.mux(stream.encode(frame))
    units, info = decoded(path)
    assert units == [] and "limit of 100 hours" in info.problems[0]
    assert decoded(path, start=3600 * 20, end=3600 * 40)[1].problems == []


def test_a_pipe_is_refused_and_not_waited_on(tmp_path):
    os.mkfifo(tmp_path / "stream.wav")
    assert decoded(tmp_path / "stream.wav")[1].problems == ["this is a device or a pipe, not a file"]
