"""Damaged and truncated transfers, in each common container."""

import numpy as np
import pytest

from tests.support import decoded, speech, write_media
from tinyomni.check.samples import make_image

FORMATS = {
    "mp3": "mp3", "aac": "aac", "ac3": "ac3", "m4a": "aac", "opus": "libopus", "flac": "flac", "ts": "mp2",
    "mka": "libopus", "flv": "aac",
}  # fmt: skip


def write(folder, extension, codec):
    options = {"movflags": "faststart"} if extension == "m4a" else {}
    return write_media(folder / f"a.{extension}", np.repeat(speech(20), 3), rate=48_000, codec=codec, **options)


@pytest.mark.parametrize("filler", [bytes, np.random.default_rng(0).bytes], ids=["zeros", "noise"])
@pytest.mark.parametrize(("extension", "codec"), FORMATS.items())
def test_damage_is_a_gap_and_the_sound_after_it_keeps_its_time(tmp_path, extension, codec, filler):
    content = (path := write(tmp_path, extension, codec)).read_bytes()
    assert decoded(path)[1].problems == []
    first, last = len(content) * 4 // 10, len(content) * 55 // 100
    path.write_bytes(content[:first] + filler(last - first) + content[last:])
    units, info = decoded(path)
    lost = [gap for gap in info.gaps if gap.reason == "damaged"]
    assert "damaged at" in info.problems[0]
    assert 6.5 < lost[0].start < 8.5 and 10.5 < lost[-1].end < 15.5
    assert info.duration_s == pytest.approx(20, abs=0.4) and units[-1].end > 19.5


@pytest.mark.parametrize(
    ("extension", "codec"),
    [
        *(pair for pair in FORMATS.items() if pair[0] != "ac3"),
        ("wav", "pcm_s16le"),
        ("aiff", "pcm_s16be"),
        ("avi", "mp3"),
    ],
)
def test_a_truncated_file_says_so_and_keeps_its_first_part(tmp_path, extension, codec):
    content = (path := write(tmp_path, extension, codec)).read_bytes()
    path.write_bytes(content[: len(content) * 9 // 10 + 1])
    units, info = decoded(path)
    assert "truncated" in info.problems[0] and units[-1].end > 14


@pytest.mark.parametrize("extension", ["mp4", "mkv", "ts"])
def test_a_truncated_video_says_so(tmp_path, extension):
    shots = [(make_image(128, 96, seed), 4) for seed in range(4)]
    path = write_media(
        tmp_path / f"a.{extension}", shots=shots, **{"movflags": "faststart"} if extension == "mp4" else {}
    )
    assert decoded(path)[1].problems == []
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 1])
    units, info = decoded(path)
    assert units and "truncated" in info.problems[-1]


@pytest.mark.parametrize("extension", ["mp3", "aac", "opus", "ts"])
def test_two_files_joined_end_to_end_are_whole(tmp_path, extension):
    path = write(tmp_path, extension, FORMATS[extension])
    path.write_bytes(2 * path.read_bytes())
    _, info = decoded(path)
    assert (info.problems, info.duration_s) == ([], pytest.approx(40, abs=0.3))


def test_a_wav_written_to_a_pipe_is_whole(tmp_path):
    content = bytearray((path := write(tmp_path, "wav", "pcm_s16le")).read_bytes())
    for place in (4, content.index(b"data") + 4):
        content[place : place + 4] = b"\xff" * 4
    path.write_bytes(content)
    assert decoded(path)[1].problems == []
