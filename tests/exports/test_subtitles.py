import json
import re
from itertools import pairwise

import av
from hypothesis import given
from hypothesis import strategies as st

import tinyomni
from tests.outputs import MARKUP, failed, page, row, said, shown, store
from tinyomni.exports.subtitles.cues import cues_of
from tinyomni.exports.subtitles.files import file_stem
from tinyomni.storage.locations import filesystem

LONG = "En un lugar de la Mancha, de cuyo nombre no quiero acordarme, no ha mucho tiempo que vivía un hidalgo pobre."
WORDS = st.text("abñé,.¿漢", min_size=1, max_size=9) | st.text("x", min_size=40, max_size=100)


def as_ffmpeg_reads(path):
    with av.open(path) as file:
        return [
            (float(p.pts * p.time_base), float((p.pts + p.duration) * p.time_base), cue.ass.decode().split(",", 8)[8])
            for p in file.demux()
            if p.size
            for cue in p.decode()
        ]


def exported(out, to, kind):
    tinyomni.export(out, to, format=kind)
    return {line["id"]: line for line in map(json.loads, (to / "index.jsonl").read_text().splitlines())}


def test_ffmpeg_reads_the_cues_and_markup_stays_text(tmp_path):
    segments = [said(3600.5, 3602, "¿Qué tal?"), said(3603, 3606, "<b>a</b> {\\an8}b\\Nc &amp; -->")]
    rows = [
        row("/a/film.mkv", segments, [shown(0, 9, "Dos\n\nlíneas <i>.")]),
        row("/b.jpg", pages=[page()]),
        failed("/c"),
    ]
    out = store(tmp_path / "out", rows)
    for kind in ("srt", "vtt"):
        (files,) = exported(out, tmp_path / kind, kind).values()
        plain, marked = as_ffmpeg_reads(tmp_path / kind / files["subtitles"])
        assert plain == (3600.5, 3602, "¿Qué tal?")
        assert not re.search(r"(?<!\\)\{\\[a-z]|\\N", marked[2])  # what FFmpeg would take for a style or a break
        assert re.sub(r"\u2060|\\(?=\{)|(?<=\{)\{\}", "", marked[2]) == segments[1]["text"]
    assert as_ffmpeg_reads(tmp_path / "vtt" / files["descriptions"]) == [(0, 9, "Dos líneas <i>.")]


def test_cues_break_at_clauses_and_follow_word_times():
    words = [{"start": n + 3 * (n > 5), "end": n + 3 * (n > 5) + 0.5, "text": w} for n, w in enumerate(LONG.split())]
    first, second, *_ = cues_of([said(0, 24, LONG, words=words)], 30)
    assert first == (0, 5.5, "En un lugar de la Mancha,") and second[:2] == (9, 14.5)
    assert (
        cues_of([said(0, 4, LONG[:61])], 9)[0].text == "En un lugar de la Mancha,\nde cuyo nombre no quiero acordarme,"
    )


@given(st.lists(st.tuples(st.lists(WORDS, min_size=1, max_size=40), st.floats(0.1, 30), st.floats(0, 2)), max_size=4))
def test_cues_keep_every_letter_within_the_limits(sentences):
    segments, time = [], 0
    for words, length, pause in sentences:
        segments.append(said(time, time + length, " ".join(words)))
        time += length + pause
    cues = cues_of(segments, time)
    assert "".join("".join(cue.text.split()) for cue in cues) == "".join(s["text"].replace(" ", "") for s in segments)
    for cue in cues:
        lines = cue.text.split("\n")
        assert len(lines) <= 2 and all(0 < len(line) <= 42 for line in lines) and 0 < cue.end - cue.start < 7.001
    assert all(one.end <= other.start + 1e-9 for one, other in pairwise(cues))


@given(st.text(), st.text() | st.sampled_from(["../../etc/passwd", "C:\\con/NUL.wav", "https://a/b?c=/d", "𝒳" * 300]))  # noqa: RUF001
def test_names_are_safe_whatever_the_id_and_the_path(id_, uri):
    folder, name = file_stem(id_, uri).split("/")
    assert re.fullmatch(r"[^\W_][\w-]*", folder) and re.fullmatch(r"[^\W_][\w-]*\.[0-9a-f]{16}", name)
    assert len(f"{name}.descriptions.vtt".encode()) < 255 and name.partition(".")[0].lower() not in ("nul", "con")


def test_ids_that_a_disk_would_confuse_get_their_own_files(out):
    ids = ["a", "A", "../a", MARKUP]
    tinyomni.export(store(out, [row("/x/a.wav", [said(0, 1)], id=id_) for id_ in ids]), f"{out}-srt", format="srt")
    storage, root = filesystem(f"{out}-srt")
    assert len({name.lower() for name in storage.find(f"{root}/data")}) == len(ids)
    assert {name.rpartition("/")[2] for name in storage.ls(root, detail=False)} - {"_leases"} == {
        "README.md", "data", "export.json", "index.jsonl",
    }  # fmt: skip
