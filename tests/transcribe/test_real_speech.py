"""From files to rows, with the real weights of Whisper and Parakeet."""

import json

import jiwer
import numpy as np
import pytest

from tests.support import (
    SAMPLES,
    assert_covered,
    decoded,
    references,
    resolve_settings,
    rows_of,
    samples_of,
    silence,
    speech,
    words,
    write_media,
)
from tinyomni.check.samples import make_image
from tinyomni.engine.runner import Runner
from tinyomni.model.heads import Heads
from tinyomni.records.request import Result
from tinyomni.transcribe.fused import FusedListener
from tinyomni.transcribe.options import SpeechOptions
from tinyomni.transcribe.retries import Transcriber
from tinyomni.transcribe.whisper import WhisperListener


@pytest.fixture(scope="module", params=[pytest.param("whisper", marks=pytest.mark.slow), "cascade"])
def hear(request, lite):
    runner = Runner(lite) if request.param == "whisper" else request.getfixturevalue("cascade")

    def hear(*paths, **options):
        settings = resolve_settings(model="lite", asr=request.param, max_caption_tokens=1, **options)
        rows = rows_of(runner, settings, *paths)
        for row in rows:
            assert_covered(row)
        return rows

    hear.asr = request.param
    return hear


@pytest.fixture(scope="module")
def clips(corpus):
    """Common Voice's clips by language, each as its text and its samples from the first loud one."""
    found = {"es": [], "en": []}
    for line in map(json.loads, (corpus / "speech/references.jsonl").read_text().splitlines()):
        if line["source"] == "common_voice":
            samples = samples_of(corpus / "speech" / line["path"])
            loud = np.convolve(np.abs(samples), np.ones(1600), "same")
            found[line["language"]].append((line["text"], samples[max(0, np.argmax(loud > loud.max() / 4) - 2400) :]))
    return found


def join(path, chosen, pauses):
    parts = [part for (_, samples), pause in zip(chosen, pauses, strict=True) for part in (silence(pause), samples)]
    return write_media(path, np.concatenate(parts)), np.cumsum(list(map(len, parts)))[::2] / 16_000


def test_joined_clips_give_their_sentences_at_their_times(hear, clips, tmp_path):
    chosen = clips["es"][24:36]
    path, starts = join(tmp_path / "joined.wav", chosen, [0.3, 1, 2, 20] * 3)
    (row,) = hear(path, word_times=True)
    assert (
        jiwer.wer(words(" ".join(text for text, _ in chosen)), words(row["transcript"]))
        < {"whisper": 0.23, "cascade": 0.14}[hear.asr]
    )
    found = np.array([segment["start"] for segment in row["segments"]])
    # One clip begins with a second of noise, which only Parakeet leaves out. Another is barely audible.
    assert sum(np.abs(starts - start).min() >= 0.5 for start in found) <= (hear.asr == "cascade") and len(found) >= 11
    for segment in row["segments"]:
        times = [
            segment["start"],
            *(word[edge] for word in segment["words"] for edge in ("start", "end")),
            segment["end"],
        ]
        assert times == sorted(times) and " ".join(word["text"] for word in segment["words"]) == segment["text"]


def test_the_fused_heads_text_gets_its_times_from_alignment(lite, clips, tmp_path):
    """The reference stands for the fused head's answer, as no trained one is at hand."""
    chosen = [clips["es"][number] for number in (4, 10, 24)]
    path, starts = join(tmp_path / "joined.wav", chosen, [1, 0, 5])
    (unit,), _ = decoded(path, resolve_settings(model="lite", asr="whisper").decoding())
    text = " ".join(text.capitalize().rstrip(".") + "." for text, _ in chosen).replace("doce", "12")

    def task():
        options = SpeechOptions("es", 100, True, {"whisper": 80})
        inner, result = Transcriber(FusedListener(WhisperListener(options), "es", ""), options)(unit.media), None
        try:
            while request := inner.send(result):
                result = (yield request) if request.head == "whisper" else Result(text, confidence=1.0)
        except StopIteration as end:
            return end.value

    (transcript,) = Runner(lite).run_here([task()])
    assert [segment.start for segment in transcript.segments] == pytest.approx(list(starts), abs=0.35)
    (number,) = (word for word in transcript.segments[1].words if word.text == "12")
    assert 0.1 < number.end - number.start < 1


def test_another_language_is_transcribed_and_flagged_not_translated(hear, clips, corpus, tmp_path):
    path, _ = join(tmp_path / "mixed.wav", [clips["es"][24], clips["en"][1], clips["es"][30]], [0, 0.5, 0.5])
    mixed, akin = hear(path, corpus / "speech/common_voice_es_19414079.mp3")
    assert [(s["language"], s["flags"]) for s in mixed["segments"]] == [
        ("es", []),
        ("en", ["other_language"]),
        ("es", []),
    ]
    assert "passwords" in mixed["transcript"]
    assert {segment["language"] for segment in akin["segments"]} == {"es"}  # which sounds like Portuguese to Whisper
    (detected,) = hear(corpus / "speech/common_voice_en_178693.mp3", language="auto")
    assert (detected["segments"][0]["language"], detected["flags"]) == ("en", [])


@pytest.mark.slow
def test_a_noisy_interview_keeps_its_words_and_its_music_gets_none(hear, corpus):
    (row,) = hear(corpus / "speech/long_chile_interview.mp3")
    assert (
        len(row["transcript"].split()) > {"whisper": 100, "cascade": 60}[hear.asr] and row["segments"][0]["start"] > 50
    )


def test_tone_noise_and_music_give_no_text(hear, corpus, tmp_path):
    time, random = np.arange(4 * 16_000) / 16_000, np.random.default_rng(0)
    music = samples_of(corpus / "speech/long_venezuela_big_bang.mp3")[: 25 * 16_000]
    sounds = [np.sin(2000 * np.pi * time) / 10, random.normal(0, 0.1, len(time)), music]
    paths = [write_media(tmp_path / f"{number}.wav", sound) for number, sound in enumerate(sounds)]
    # On this one, Whisper gives a subtitler's credit.
    rows = hear(*paths, corpus / "formats/sample_wav_format_extensible.wav")
    assert [(row["transcript"], row["status"]) for row in rows] == [("", "ok")] * 4


def test_awkward_soundtracks_give_the_right_words_at_the_right_times(hear, tmp_path):
    voice = np.concatenate([silence(2), speech()])
    hiss, hum = np.random.default_rng(0).normal(0, 0.002, len(voice)), np.sin(np.arange(len(voice)) / 40) / 2
    stream = write_media(tmp_path / "holed.ts", np.concatenate([silence(8), voice]), codec="mp2", sound_starts=90_000)
    content = stream.read_bytes()
    stream.write_bytes(content[: len(content) // 8 // 188 * 188] + content[len(content) // 3 // 188 * 188 :])
    halves = [
        write_media(tmp_path / "half.aac", samples, rate=rate, codec="aac").read_bytes()
        for samples, rate in ((silence(9), 48_000), (voice + hiss, 16_000))
    ]
    (tmp_path / "rates.aac").write_bytes(b"".join(halves))
    starts = {
        write_media(tmp_path / "inverted.wav", np.stack([voice + hiss, -0.8 * voice])): 2,
        write_media(tmp_path / "dead.wav", np.stack([hiss, voice])): 2,
        write_media(tmp_path / "surround.wav", np.stack([hiss, hiss, voice, hum, hiss, hiss])): 2,
        write_media(tmp_path / "second.mkv", 0 * voice, voice): 2,
        write_media(tmp_path / "late.mkv", voice, shots=[(make_image(64, 48, 0), 1)], sound_starts=5): 7,
        tmp_path / "rates.aac": 5,
        stream: 10,
    }
    for row, start in zip(hear(*starts), starts.values(), strict=True):
        assert "biblioteca" in row["transcript"], row
        assert row["segments"][0]["start"] == pytest.approx(start, abs=0.35), row
        assert row["status"] == ("partial" if row["uri"].endswith(".ts") else "ok")


def test_a_padded_clip_gets_the_text_of_the_plain_one(hear, corpus, tmp_path):
    voice = samples_of(corpus / "speech/common_voice_es_19608816.mp3")
    levels = np.sqrt(np.square(voice[: len(voice) // 320 * 320]).reshape(-1, 320).mean(1))
    loud = np.flatnonzero(levels > levels.max() / 20)
    voice = voice[max(0, loud[0] - 5) * 320 : (loud[-1] + 6) * 320]
    (row,) = hear(
        write_media(tmp_path / "padded.wav", np.concatenate([silence(0.5), 0.07 * voice / voice.std(), silence(2)]))
    )
    assert words(row["transcript"]) == "la candidata republicana lamentó el incidente y pidió disculpas"


def test_whale_song_and_jazz_get_no_text(hear, corpus):
    rows = hear(corpus / "not_spanish/ambient_whale.ogg", corpus / "not_spanish/music_jazz.ogg")
    assert [row["transcript"] for row in rows] == ["", ""]


def test_catalan_and_portuguese_are_not_put_into_spanish(hear, corpus):
    paths = sorted((corpus / "not_spanish").glob("*_pt_*"))[:2]
    paths += [corpus / "not_spanish/common_voice_ca_20882704.mp3"]
    rows = hear(*paths)
    assert [{segment["language"] for segment in row["segments"]} for row in rows] == [{"pt"}, {"pt"}, {"ca"}]
    assert all("other_language" in row["flags"] for row in rows)


def test_a_glossary_mends_a_name_and_nothing_else(hear, corpus, tmp_path):
    name = {"whisper": "Valledupar", "cascade": "Garros"}[hear.asr]  # one that this head misspells
    (path,) = (path for path, line in references(corpus / "speech").items() if name in (line.get("text") or ""))
    (glossary := tmp_path / "names.txt").write_text(f"{name}\nBurgos\nYellowknife\n")
    (plain,), (told,) = hear(path), hear(path, glossary=glossary)
    assert name in told["transcript"] and jiwer.cer(words(plain["transcript"]), words(told["transcript"])) < 0.15


@pytest.mark.parametrize("name", ["long_uruguay_radio_1946.mp3", "long_asterisk_demo-instruct.wav"])
@pytest.mark.slow
def test_the_cascade_leaves_no_english_and_drops_nothing(cascade, corpus, name):
    (row,) = rows_of(cascade, resolve_settings(model="lite"), corpus / "speech" / name)
    assert not {"the", "and", "of", "in", "is", "that", "with"} & set(words(row["transcript"]).split())
    assert max((gap["end"] - gap["start"] for gap in row["gaps"]), default=0) < 2 and len(row["transcript"]) > 900


def test_the_demos_samples_are_right_word_for_word(cascade):
    rows = rows_of(cascade, resolve_settings(model="lite"), SAMPLES / "bienvenida.opus", SAMPLES / "narracion.opus")
    assert [words(row["transcript"]) for row in rows] == [
        "buenos días hoy abrimos el archivo de la biblioteca con fotos y películas de toda la ciudad",
        "primero vemos un gato y después una taza de café sobre la mesa",
    ]


@pytest.mark.slow
def test_the_cascade_can_give_the_fused_heads_second_opinion(quick):
    settings = resolve_settings(**quick | {"window_s": 10}, second_opinion=True, opinion_asr="cascade")
    runner = Runner(Heads.best(settings.choice, "auto", False))
    (row,) = rows_of(runner, settings, SAMPLES / "narracion.opus")
    assert {segment["head"] for segment in row["segments"]} == {"fused"}
    assert any(word in str(row["second_opinions"]) for word in ("gato", "café", "mesa"))
