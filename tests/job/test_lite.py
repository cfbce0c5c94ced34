"""Real weights and real files through the Python interface."""

import json

import jiwer

import tinyomni
from tests.support import by_name, words


def test_lite_transcribes_and_captions_real_files(corpus, tmp_path):
    references = map(json.loads, (corpus / "speech/references.jsonl").read_text().splitlines())
    clips = {each["path"]: each["text"] for each in references if each["path"].startswith("common_voice_es")}
    clips = dict(sorted(clips.items())[:8])
    subjects = {
        "images/coco_000000555705.jpg": "cat",
        "images/coco_000000173350.jpg": "dog",
        "video/cockatoo.mp4": "parrot",
    }
    inputs = [*(corpus / "speech" / name for name in clips), *(corpus / name for name in subjects)]

    summary = tinyomni.run(inputs, tmp_path, model="lite")

    rows = by_name(tinyomni.read(tmp_path))
    assert summary.ok == len(rows) == len(inputs)
    assert jiwer.wer([words(text) for text in clips.values()], [words(rows[n]["transcript"]) for n in clips]) < 0.05
    assert "Sent on to Whisper: " in str(summary) and summary.sent_on_s < 0.3 * summary.heard_s
    assert {segment["head"] for name in clips for segment in rows[name]["segments"]} >= {"parakeet"}
    for name, subject in subjects.items():
        assert subject in rows[name.partition("/")[2]]["caption"]
