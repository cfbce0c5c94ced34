import json
import random

import jiwer
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.outputs import command, failed, page, row, said, store
from tinyomni.eval.measures import Measure
from tinyomni.text.metrics import align_transcripts, normalize

VOCABULARY = "el la un año ano casa perro come mucho y no".split()


def scored(out, references, *options):
    done = command("eval", out, "--references", references, "--json", *options)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def test_the_normalization_is_the_stated_one():
    cases = {
        "¡El AÑO, pingüino!  ¿Sí?": "el año pinguino si",
        "an\u0303o": "año",
        "21 de 1.500, el 7%": "veintiuno de mil quinientos el siete por ciento",
        "físico-químico\n(don't)": "fisico quimico dont",
        " … ": "",
    }
    assert normalize(list(cases)) == list(cases.values())


def test_error_rates_are_jiwer_s_and_lost_files_count(tmp_path):
    chance = random.Random(0)
    truths = [" ".join(chance.choices(VOCABULARY, k=chance.randint(1, 12))) for _ in range(60)]
    heard = [
        " ".join(w for word in t.split() for w in chance.choice([[word]] * 5 + [[], ["eh", word], ["x"]]))
        for t in truths
    ]
    heard[:2] = "", ""
    rows = [row(tmp_path / f"{n}.wav", [said(0, 1, f"¡{text.upper()}!")]) for n, text in enumerate(heard)]
    out = store(tmp_path / "out", [failed(rows[1]["id"]), *rows[2:], row("/unlabelled", [])])
    lines = "".join(f"{n}.wav;{text};{'ab'[n % 2]}\n" for n, text in enumerate(truths))
    (references := tmp_path / "references.csv").write_text(f"Referencias\n\nPath;Text;Región\n{lines}blank.wav;;a\n")
    result = scored(out, references, "--by=región")
    assert result["scores"]["wer"]["value"] == pytest.approx(jiwer.wer(truths, heard))
    assert result["scores"]["cer"]["value"] == pytest.approx(jiwer.cer(truths, heard))
    assert result["groups"]["b"]["wer"]["value"] == pytest.approx(jiwer.wer(truths[1::2], heard[1::2]))
    assert result["files"] == {"ok": 58, "partial": 0, "error": 1, "missing": 1}
    assert (result["rows_without_reference"], result["blank_references"]) == (1, 1)
    most = max(round(jiwer.wer(truth, text) * len(truth.split())) for truth, text in zip(truths, heard, strict=True))
    assert result["worst"]["speech"][0]["errors"] == most


def test_the_interval_holds_the_truth_nineteen_times_in_twenty():
    chance, held = np.random.default_rng(0), []
    for _ in range(1000):
        words = chance.integers(3, 30, 60)
        low, high = Measure(chance.binomial(words, chance.beta(2, 8, 60)), words).summary()["interval"]
        held.append(low < 0.2 < high)
    assert np.mean(held) == pytest.approx(0.95, abs=0.02)


def test_two_outputs_are_compared_by_id_or_by_path(tmp_path):
    def output(name, text):
        rows = [row(f"/{n}.wav", [said(0, 1, text(n))], id=f"id{n}", metadata=[("shelf", "B")]) for n in range(20)]
        return store(tmp_path / name, rows)

    good, bad = output("good", lambda _: "uno dos"), output("bad", lambda n: "uno" if n % 2 else "uno dos")
    (by_id := tmp_path / "ids.csv").write_text("id,text\n" + "".join(f"id{n},uno dos\n" for n in range(20)))
    (by_path := tmp_path / "paths.tsv").write_text(
        "path\tsentence\n" + "".join(f"/{n}.wav\tuno dos\n" for n in range(20))
    )
    for references in (by_id, by_path):
        difference = scored(good, references, "--against", bad, "--by=shelf")["difference"]
        assert difference["scores"]["wer"]["value"] == difference["groups"]["B"]["wer"]["value"] == -0.25
    assert "the second is better" in command("eval", bad, "--references", by_id, "--against", good).stdout
    assert "within noise" in command("eval", bad, "--references", by_id, "--against", bad).stdout
    by_id.write_text("id,text\nother,uno\n")
    assert "No reference has a row" in command("eval", good, "--references", by_id).stderr


def captioned(tmp_path):
    out = store(tmp_path / "out", [row("/a.jpg", pages=[page("Un perro negro en la playa.")])])
    lines = ["/a.jpg,Un perro corre por la playa grande.", "/a.jpg,Un coche rojo.", "/missing.jpg,Una casa."]
    (references := tmp_path / "captions.csv").write_text("\n".join(["path,caption", *lines]))
    return out, references


def test_captions_are_scored_against_their_nearest_reference(tmp_path):
    scores = scored(*captioned(tmp_path))["scores"]
    assert {name: score["value"] for name, score in scores.items()} == pytest.approx(
        {"keyword_overlap": (2 * 2 / (3 + 4) + 0) / 2, "caption_words": (6 + 0) / 2}
    )


@pytest.mark.slow
def test_bertscore_is_high_for_a_like_caption_and_0_for_a_missing_one(tmp_path):
    assert 0.8 / 2 < scored(*captioned(tmp_path), "--bertscore")["scores"]["bertscore"]["value"] < 1 / 2


def test_a_second_opinion_is_cut_where_the_sentences_are():
    pieces = align_transcripts(["Son las 3.", "Buenos días a todos."], "son las tres , buenas días a todos")
    assert pieces == [("son las tres ,", 1), ("buenas días a todos", 0.75)]


@given(st.lists(st.text("ab 1.", max_size=12), min_size=1, max_size=4), st.text("ab 1.", max_size=30))
def test_no_word_of_a_second_opinion_is_lost(texts, other):
    pieces = align_transcripts(texts, other)
    assert " ".join(text for text, _ in pieces).split() == other.split() and all(0 <= a <= 1 for _, a in pieces)
