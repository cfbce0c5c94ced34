from dataclasses import replace
from functools import partial

import librosa
import numpy as np
import pytest
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import SETTINGS, decoded, silence, speech, write_media
from tinyomni.check.samples import make_image, make_sound
from tinyomni.media.audio.mel import log_mel
from tinyomni.media.audio.windows import Windows
from tinyomni.records.units import Sound

SOUND = make_sound(4, 0)


def spans(parts):
    return [(round(part.start, 2), round(part.end, 2)) for part in parts]


def assert_heard(unit, samples, tolerance=1e-3):
    assert np.abs(unit.media.mel - log_mel(samples, 80)).mean() < tolerance


@settings(max_examples=20)
@given(st.integers(1, 480_000) | st.integers(479_000, 480_000), st.sampled_from([80, 128]))
def test_mels_equal_whispers_extractor(count, bins):
    samples = make_sound(30, count)[:count]
    theirs = transformers.WhisperFeatureExtractor(bins)(samples, sampling_rate=16_000).input_features[0]
    ours = log_mel(samples, bins)
    np.testing.assert_allclose(np.pad(ours, ((0, 0), (0, 3000 - ours.shape[1])), "edge"), theirs, atol=2e-3)


@pytest.mark.parametrize("rate", [8000, 44_100, 48_000])
def test_samples_equal_librosas(tmp_path, rate):
    channels = np.stack([make_sound(rate / 4000, seed) for seed in (1, 2)])
    path = write_media(tmp_path / "stereo.wav", channels, rate=rate)
    (unit,), info = decoded(path)
    assert_heard(unit, librosa.load(path, sr=16_000)[0])
    assert (info.kind, info.duration_s) == ("audio", pytest.approx(4))


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(1, 200_000)), min_size=1, max_size=8), st.sampled_from([2, 30])
)
def test_windows_and_gaps_cover_a_recording_once(stretches, window_s):
    gaps, units, count = [], [], 0
    windows, sounds = Windows(window_s, partial(log_mel, bins=80), gaps), [silence(13), make_sound(13, 0), speech(13)]
    for kind, length in stretches:
        units += windows.push([Sound(count / 16_000, sounds[kind][:length])])
        count += length
        assert all(len(held) <= 1.25 * window_s * 50 for held in windows.held.values())
    units += windows.flush()
    frames = [*(unit.media.times for unit in units), *(np.arange(gap.start, gap.end - 0.01, 0.02) for gap in gaps)]
    np.testing.assert_allclose(np.sort(np.concatenate(frames)), np.arange(-(-count // 320)) / 50, atol=1e-6)
    assert all(len(unit.media) <= window_s * 50 for unit in units)


def test_a_window_ends_in_a_pause(tmp_path):
    samples = np.concatenate([speech(7), silence(0.6), speech(7, 2)])
    (first, second), _ = decoded(write_media(tmp_path / "talk.wav", samples))
    assert 7 < first.end == pytest.approx(second.start) and first.end < 7.6


def test_windows_are_filled_across_silence(tmp_path):
    samples = np.concatenate([part for seed in range(4) for part in (speech(1.5, seed), silence(40))])
    (unit,), info = decoded(write_media(tmp_path / "log.wav", samples))
    assert len(unit.media.stretches) == len(info.gaps) == 4


@pytest.mark.parametrize(("gain", "cover"), [(0.003, 0), (0.1, 0.5)], ids=["faint", "under a louder sound"])
def test_speech_that_is_hard_to_detect_still_reaches_the_model(tmp_path, gain, cover):
    samples = gain * speech(8) + cover * make_sound(8, 0)
    units, _ = decoded(write_media(tmp_path / "hard.wav", samples))
    assert sum(len(unit.media) for unit in units) == 400


def test_silence_costs_no_request(tmp_path):
    units, info = decoded(write_media(tmp_path / "silent.wav", np.zeros(40 * 16_000)))
    assert (units, spans(info.gaps), info.gaps[0].reason, info.problems) == ([], [(0, 40)], "silence", [])


def test_an_inverted_channel_does_not_cancel_the_speech(tmp_path):
    (unit,), _ = decoded(write_media(tmp_path / "inverted.wav", np.stack([SOUND, -SOUND])))
    assert_heard(unit, SOUND)


def test_a_range_is_heard_exactly_and_keeps_the_files_clock(tmp_path):
    samples = make_sound(20, 0)
    (unit,), info = decoded(write_media(tmp_path / "long.wav", samples), start=12.25, end=15.0)
    assert (spans([unit]), info.duration_s) == ([(12.25, 15.01)], pytest.approx(2.75))
    assert_heard(unit, np.pad(samples[196_000:240_000], (0, 160)))  # to a whole frame


def test_a_range_beyond_the_end_is_a_problem(tmp_path):
    units, info = decoded(write_media(tmp_path / "short.wav", SOUND), start=60.0)
    assert (units, info.problems) == ([], ["no audio could be decoded in that range"])


def test_a_track_can_be_chosen_and_unheard_ones_are_flagged(tmp_path):
    other = make_sound(4, 9)
    path = write_media(tmp_path / "two.mkv", SOUND, other)
    assert decoded(path)[1].flags == ["more_audio_tracks"]
    assert_heard(decoded(path, track=1)[0][0], other)
    assert decoded(path, track=2)[1].problems == ["audio_track is 2, but the file has 2 (the first is 0)"]


def test_late_sound_is_on_the_players_clock(tmp_path):
    path = write_media(tmp_path / "late.mkv", SOUND, shots=[(make_image(64, 48, 0), 9)], sound_starts=5)
    units, info = decoded(path, replace(SETTINGS, window_s=30))
    assert spans(unit for unit in units if unit.role == "speech") == [(5, 9)]
    assert spans(info.gaps) == [(0, 5)]


@pytest.mark.parametrize(("rate", "channels"), [(32_000, 1), (48_000, 2)], ids=["rate", "channels"])
def test_a_format_that_changes_midway_keeps_the_sound_and_the_clock(tmp_path, rate, channels):
    def part(name, rate, channels):
        tone = np.tile(np.sin(2000 * np.pi * np.arange(6 * rate) / rate) / 4, (channels, 1))
        return write_media(tmp_path / name, tone, rate=rate, codec="aac").read_bytes()

    (path := tmp_path / "joined.aac").write_bytes(part("a.aac", 48_000, 1) + part("b.aac", rate, channels))
    (unit,), info = decoded(path, replace(SETTINGS, window_s=30))
    assert (info.problems, info.gaps, unit.end) == ([], [], pytest.approx(12, abs=0.15))
    np.testing.assert_allclose(unit.media.mel[24:28, 900], unit.media.mel[24:28, 300], atol=0.05)


def test_speech_on_a_later_track_is_found(tmp_path):
    for first in (silence(6), make_sound(6, 0)):
        _, info = decoded(write_media(tmp_path / "master.mkv", first, silence(6), speech(6)))
        assert info.heard_track == 2
    assert decoded(write_media(tmp_path / "dubbed.mkv", speech(6), speech(6, 9)))[1].heard_track == 0


def test_a_scene_and_its_sound_alternate_in_time(tmp_path):
    sound = make_sound(24, 0)
    path = write_media(tmp_path / "film.mkv", sound, shots=[(make_image(64, 48, 0), 8), (make_image(64, 48, 1), 16)])
    _, second = (unit for unit in decoded(path, replace(SETTINGS, av_captions=True))[0] if unit.role == "scene")
    early, early_time, early_sound, late, late_time, late_sound = second.media
    assert (early_time, late_time) == ("<8.0 seconds>", "<16.0 seconds>")
    assert 8 <= min(early.times) <= max(early.times) < 16 <= min(late.times)
    for heard, start in ((early_sound, 8), (late_sound, 16)):
        np.testing.assert_allclose(heard.mel, log_mel(sound[16_000 * start :][: 16_000 * 8], 80), atol=1e-3)
