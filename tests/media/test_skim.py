"""Skipping frames must not change what the model is shown."""

from fractions import Fraction

import av
import numpy as np
import pytest

from tests.support import decoded
from tinyomni.check.samples import make_image
from tinyomni.media.damage import Damage
from tinyomni.media.video import skim

FPS = 25
FIXED_KEYFRAMES = "keyint=50:min-keyint=50:scenecut=0"
ENCODINGS = {
    "closed groups": ("mp4", "libx264", {"x264-params": FIXED_KEYFRAMES}),
    "open groups": ("ts", "libx264", {"x264-params": f"{FIXED_KEYFRAMES}:open-gop=1"}),
    "keyframes at cuts": ("mkv", "libx264", {}),
    "intra refresh": ("mkv", "libx264", {"x264-params": "keyint=50:scenecut=0:intra-refresh=1"}),
    "no timestamps": ("h264", "libx264", {"x264-params": FIXED_KEYFRAMES}),
    "hevc": ("mp4", "libx265", {"x265-params": f"{FIXED_KEYFRAMES}:log-level=none", "preset": "ultrafast"}),
    "mpeg-2": ("mpg", "mpeg2video", {"g": "15", "bf": "2"}),
    "vp9": ("webm", "libvpx-vp9", {"g": "50", "deadline": "realtime"}),
    "intra only": ("mkv", "ffv1", {"g": "1"}),
}


def shot(seed, seconds, brightness=1.0):
    """A slow pan."""
    wide = (brightness * np.asarray(make_image(192, 96, seed))).astype(np.uint8)
    return [wide[:, frame // 10 :][:, :128].copy() for frame in range(round(seconds * FPS))]


def write(folder, frames, encoding="closed groups", ticks=None):
    extension, codec, options = ENCODINGS[encoding]
    with av.open(path := folder / f"film.{extension}", "w") as container:
        stream = container.add_stream(codec, FPS, options, width=128, height=96, bit_rate=400_000)
        for pixels, tick in zip(frames, ticks or range(len(frames)), strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = tick, Fraction(1, FPS)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def shows(units, pixels):
    return any(np.abs(frame.astype(int) - pixels).mean() < 12 for unit in units for frame in unit.media.frames)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_cuts_frames_and_length_are_right_in_every_encoding(tmp_path, encoding):
    frames = shot(1, 8.6) + shot(2, 5.2) + shot(3, 7)
    units, info = decoded(write(tmp_path, frames, encoding))
    assert (info.problems, info.duration_s) == ([], pytest.approx(20.8, abs=0.1))
    assert [unit.start for unit in units] == pytest.approx([0, 8.8, 14], abs=0.3)
    for unit in units:
        assert len(unit.media.times) >= 2
        for time, pixels in zip(unit.media.times, unit.media.frames, strict=True):
            assert np.abs(pixels.astype(int) - frames[round(time * FPS)]).mean() < 6


def test_a_steady_shot_is_read_from_its_keyframes(tmp_path, monkeypatch):
    played, decode = [], Damage.decode
    monkeypatch.setattr(Damage, "decode", lambda *arguments: played.append(1) or decode(*arguments))
    (unit,), _ = decoded(write(tmp_path, shot(1, 1)[:1] * 21 * FPS))
    assert len(unit.media.frames) == 4 and len(played) < 21 * FPS / 5


def test_a_cutaway_between_two_alike_keyframes_is_seen(tmp_path):
    frames, cutaway = shot(1, 8), shot(2, 1.2)
    frames[110:140] = cutaway
    assert shows(decoded(write(tmp_path, frames))[0], cutaway[0])


def test_two_dark_shots_are_not_taken_for_one(tmp_path, monkeypatch):
    monkeypatch.setattr(skim, "_hide_a_cut", lambda _: False)  # as where a dissolve leaves no large packet
    bright = shot(2, 1.6)
    assert shows(decoded(write(tmp_path, shot(1, 4.2, 0.15) + bright + shot(3, 4, 0.15)))[0], bright[0])


def test_no_slide_of_a_slow_show_is_dropped(tmp_path):
    slides = [shot(seed, 1)[0] for seed in range(8)]
    units, _ = decoded(write(tmp_path, slides, ticks=[4 * FPS * number for number in range(8)]))
    assert [unit.start for unit in units] == pytest.approx(range(0, 32, 4), abs=0.01)


def test_keyframes_too_far_apart_to_hold_are_played_through(tmp_path, monkeypatch):
    monkeypatch.setattr(skim, "_MAX_HELD_PACKETS", 20)
    units, info = decoded(write(tmp_path, shot(1, 4.6) + shot(2, 5)))
    assert [unit.start for unit in units] == pytest.approx([0, 4.8], abs=0.25)
    assert (info.problems, info.duration_s) == ([], pytest.approx(9.6))


def test_a_range_keeps_its_bounds(tmp_path):
    units, info = decoded(write(tmp_path, shot(1, 20)), start=5.0, end=13.0)
    assert (units[0].start, units[-1].end, info.duration_s) == (pytest.approx(5, abs=0.15), 13, 8)
    assert all(5 <= time < 13 for unit in units for time in unit.media.times)
