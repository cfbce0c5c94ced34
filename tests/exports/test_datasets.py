"""Exports, read back by the libraries that people train with."""

import io
import json
import random
import shutil
from pathlib import Path

import datasets
import lhotse
import numpy as np
import pyarrow as pa
import pytest
import soundfile
import webdataset
from PIL import Image

import tinyomni
from tests.outputs import MARKUP, command, failed, page, row, said, shown, store
from tests.support import write_media
from tinyomni.catalog.inputs import find_entries
from tinyomni.check.samples import make_image
from tinyomni.exports.config import ExportConfig
from tinyomni.exports.datasets import workers
from tinyomni.exports.datasets.build import plan_dataset
from tinyomni.exports.datasets.duplicates import near_repeats, perceptual_hash
from tinyomni.model.hub.defaults import AV_PROMPT, SPEECH_PROMPT

pytestmark = pytest.mark.usefixtures("no_ray_export")
CLOCK = np.arange(12 * 16_000) / 16_000 / 20  # each sample tells its own time
SHOTS = [make_image(128, 96, seed) for seed in (1, 2, 3)]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    film = write_media(folder / "film.mkv", -CLOCK, CLOCK, shots=[(shot, 4) for shot in SHOTS], sound_starts=1)
    talk = write_media(folder / "talk.wav", CLOCK / 2)
    make_image(300, 200, 4).save(
        photo := folder / "photo.jpg", exif=b"Exif\0\0II*\0\10\0\0\0\1\0\22\1\3\0\1\0\0\0\6\0\0\0"
    )
    make_image(90, 90, 5).save(book := folder / "book.tif", save_all=True, append_images=[make_image(90, 90, 6)])
    scenes = [shown(4 * n, 4 * n + 4, f"Escena {n}.") for n in range(3)]
    rows = [
        row(film, [said(2, 3.5), said(4.5, 6, "Uno, dos."), said(6, 9.5, "Tres, cuatro.")], scenes, heard_track=1),
        row(talk, [said(7, 9, MARKUP[:50])], id=f"../{MARKUP}", range_start=6.0, range_end=10.0, metadata=[("a", "b")]),
        row(photo, pages=[page()]),
        row(book, pages=[page("", 1, flags=["blank"]), page("Una página.", 2)]),
        failed("/gone.wav"),
    ]
    return store(folder / "out", rows)


def export(out, to, kind, **options):
    return tinyomni.export(out, to, format=kind, **{"validation": 0} | options)


def records(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def assert_like(picture, expected):
    assert picture.size == expected.size and np.abs(np.asarray(picture, int) - expected).mean() < 4


def test_webdataset_holds_the_track_the_times_and_the_pictures_of_the_rows(archive, tmp_path):
    facts = export(archive, tmp_path, "webdataset", shard_mb=0.005)
    shards = sorted(map(str, tmp_path.glob("data/train/*.tar")))
    samples = {each["txt"]: each for each in webdataset.WebDataset(shards, shardshuffle=False).decode("pil")}
    assert len(samples) == facts["samples"] == 9 and len(shards) > 3
    for text, start, end in [("Buenos días a todos.", 2, 3.5), ("Tres, cuatro.", 6, 9.5)]:
        sound, rate = soundfile.read(io.BytesIO(samples[text]["flac"]))
        assert (rate, len(sound)) == (16_000, 16_000 * (end - start))
        assert 1 + 20 * sound[[0, -1]] == pytest.approx([start, end], abs=0.002)  # the track begins a second late
    assert 40 * soundfile.read(io.BytesIO(samples[MARKUP[:50]]["flac"]))[0][0] == pytest.approx(7, abs=0.002)
    for number, shot in enumerate(SHOTS):
        scene = samples[f"Escena {number}."]
        times = scene["json"]["times"]
        assert times and all(time // 4 == number for time in times)
        for frame in range(len(times)):
            assert_like(scene[f"{frame:02}.jpg"], shot)
    assert_like(samples["Un gato."]["jpg"], make_image(300, 200, 4).rotate(-90, expand=True))
    assert_like(samples["Una página."]["jpg"], make_image(90, 90, 6))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["README.md", "data", "export.json"]
    card = (tmp_path / "README.md").read_text("utf-8")
    assert "written by a model" in card and "`m@1`" in card and "| no text | `image: 1` |" in card


def test_hf_loads_with_audio_and_image_features(archive, tmp_path):
    export(archive, to := tmp_path / "set", "hf")
    sets = {
        kind: datasets.load_dataset(str(to), kind, split="train", cache_dir=tmp_path / "cache")
        for kind in ("audio", "image", "scene")
    }
    assert sets["audio"].features["audio"] == datasets.Audio(16_000)
    for clip in sets["audio"].cast_column("audio", datasets.Audio(decode=False)):  # its decoder needs a system FFmpeg
        assert soundfile.info(io.BytesIO(clip["audio"]["bytes"])).duration == clip["end"] - clip["start"]
    assert [each.size for each in sets["image"]["image"]] == [(90, 90), (200, 300)]
    assert_like(sets["scene"][2]["frames"][0], SHOTS[2])


def test_nemo_manifests_make_valid_lhotse_cuts(archive, tmp_path):
    export(archive, tmp_path, "nemo")
    lines = records(tmp_path / "train.jsonl")
    for line in lines:
        cut = lhotse.Recording.from_file(tmp_path / line["audio_filepath"]).to_cut()
        cut.supervisions = [lhotse.SupervisionSegment("s", cut.recording_id, 0, line["duration"], text=line["text"])]
        lhotse.validate(cut, read_data=True)
        assert (cut.sampling_rate, cut.duration) == (16_000, line["duration"])
    assert len(lines) == 4 and json.loads(lines[0]["metadata"]) == {"a": "b"}
    assert find_entries([str(tmp_path / "train.jsonl")], "").entries.popitem()[1].start is None


def test_sft_records_ask_what_the_job_asked(archive, tmp_path):
    export(archive, to := tmp_path / "set", "sft")
    chats = {each["text"]: each["messages"][0]["content"] for each in records(to / "train.jsonl")}
    expected = {
        "Uno, dos.": ["audio", "Escribe:\n"],
        "Un gato.": ["image", "¿Qué hay?"],
        "Escena 2.": ["video", "¿Qué pasa?"],
        "Escena 1.\nSe oye: «Tres, cuatro.»": ["video", "audio", "¿Qué pasa? Añade lo que se oye."],
    }
    assert {text: [item.get("text", item["type"]) for item in chats[text]] for text in expected} == expected
    assert len(datasets.load_dataset("json", data_files=str(to / "train.jsonl"), cache_dir=tmp_path)["train"]) == 11


def planned(out, **options):
    selection, samples = plan_dataset(ExportConfig(**{"uri": out, "to": "-", "format": "sft"} | options))
    return samples.to_pylist(), {reason: kinds.total() for reason, kinds in selection.dropped.items()}


def test_each_filter_drops_its_own_and_says_how_many(tmp_path):
    segments = [
        said(0, 2, "Esta se queda."),
        said(2, 4, flags=["loop"]),
        said(4, 6, flags=["other_language"], language="en"),
        said(6, 8, confidence=0.55),
        said(8, 8.2, "Sí."),
        said(9, 9.6, "Demasiadas letras para tan poco tiempo."),
        said(10, 20, "Eh."),
        said(20, 22),
    ]
    opinions = [{"text": "", "agreement": 0.5 if each is segments[-1] else 1.0} for each in segments]
    rows = [row("/a", [said(0, 2)], status="partial"), row("/b", segments, second_opinions=opinions)]
    out = store(tmp_path, [*rows, row("/c", [said(0, 2)]), row("/d", [said(0, 2, "Una fila vieja.")])])
    store(tmp_path, [failed("/d")], run=2)
    samples, dropped = planned(out, min_confidence=0.6, min_agreement=0.8)
    assert [sample["text"] for sample in samples] == ["Esta se queda."]
    once = ["another language", "damaged file", "flagged", "confidence", "duration", "no second opinion", "agreement"]
    assert dropped == dict.fromkeys(once, 1) | {"speaking rate": 2}
    done = command("export", out, "--format=nemo", "--keep-flagged", "--dry-run", "--to", to := f"{tmp_path}-set")
    assert "Would cut 7 samples" in done.stdout and not Path(to).exists()
    assert [sample["start"] for sample in planned(out, keep_flagged=True, language="English")[0]] == [4]


def test_no_prompt_asks_for_spanish_where_the_answer_is_not(tmp_path):
    rows = [row("/a", [said(0, 2), said(2, 3, language="fr")], [shown(0, 3)])]
    samples, _ = planned(
        store(tmp_path, rows, speech_prompt=SPEECH_PROMPT, video_prompt="Describe este video en español.")
    )
    assert [sample["prompt"] for sample in samples[:3]] == [
        SPEECH_PROMPT,
        "Transcribe el siguiente audio:\n",
        AV_PROMPT,
    ]


def test_a_caption_made_with_sound_is_exported_with_it(tmp_path):
    rows = [row("/heard", [], [shown(0, 50)]), row("/mute", None, [shown(0, 5)])]
    samples, _ = planned(store(tmp_path, rows, av_captions=True))
    assert [(sample["kind"], sample["end"]) for sample in samples] == [("joint", 30), ("scene", 5)]


@pytest.mark.parametrize("split_by", [None, "speaker"])
def test_splits_keep_files_and_groups_whole_as_the_archive_grows(tmp_path, split_by):
    chance, sides = random.Random(0), {}
    for run in (1, 2, 3):
        speakers = [[("Speaker", chance.choice([f"p{chance.randrange(90)}", " "]))] for _ in range(300)]
        rows = [
            row(f"/{chance.randrange(700)}", [said(0, 2)], id=f"{run}-{n}", metadata=m) for n, m in enumerate(speakers)
        ]
        samples, _ = planned(store(tmp_path, rows, run), validation="20%", test="10%", split_by=split_by)
        assert sides.keys() - {s["id"] for s in samples} == sides.keys() - {key for key in sides if "-" in key}
        for sample in samples:
            speaker = dict(sample["metadata"])["Speaker"].strip() if split_by else ""
            for key in filter(None, (sample["id"], sample["uri"], speaker)):
                assert sides.setdefault(key, sample["split"]) == sample["split"]
    shares = [np.mean([sample["split"] == split for sample in samples]) for split in ("validation", "test")]
    assert shares == pytest.approx([0.2, 0.1], abs=0.08)


def test_duplicates_go_and_the_first_run_s_copy_stays(tmp_path):
    talk, photo = write_media(tmp_path / "z.wav", CLOCK), make_image(400, 300, 1)
    photo.save(tmp_path / "z.png")
    photo.resize((200, 150)).save(tmp_path / "small.jpg", quality=50)
    make_image(400, 300, 2).save(tmp_path / "other.png")
    store(out := tmp_path / "out", [row(talk, [said(1, 3)]), row(tmp_path / "z.png", pages=[page()])])
    copies = [row(tmp_path / name, pages=[page()]) for name in ("small.jpg", "other.png")]
    store(out, [*copies, row(shutil.copy(talk, tmp_path / "copy.wav"), [said(1, 3)])], run=2)
    assert export(out, tmp_path / "set", "sft")["dropped"] == {"duplicate": {"audio": 1, "image": 1}}
    kept = [each["source_uri"].rpartition("/")[2] for each in records(tmp_path / "set/train.jsonl")]
    assert sorted(kept) == ["other.png", "z.png", "z.wav"] and len(list(tmp_path.glob("set/data/*/*"))) == 3


def test_real_photos_differ_and_their_copies_do_not(corpus):
    photos = [Image.open(path).convert("RGB") for path in sorted(corpus.glob("images/coco_*"))]
    copies = []
    for photo in photos:
        photo.reduce(2).save(copy := io.BytesIO(), "JPEG", quality=40)
        copies.append(Image.open(copy))
    prints = pa.chunked_array([[perceptual_hash(np.asarray(each)) for each in photos + copies]])
    assert near_repeats(prints).tolist() == [False] * len(photos) + [True] * len(photos)


def test_a_changed_source_is_never_paired_with_its_old_text(tmp_path):
    files = [write_media(tmp_path / f"{n}.wav", CLOCK / n) for n in (1, 2)]
    out = store(tmp_path / "out", [row(file, [said(1, 3)]) for file in files])
    write_media(files[0], CLOCK[:90_000])
    done = command("export", out, "--format", "nemo", "--to", to := tmp_path / "set")
    assert done.exit_code == 1 and "1.wav: the file has changed since" in done.stderr and (to / "_UNFINISHED").exists()
    done = command("export", out, "--format", "NeMo", "--to", to, "--max-errors", "50%")
    assert done.exit_code == 0 and "Wrote 1 sample" in done.stdout and "changed or unreadable): 1 audio" in done.stdout


def test_an_interrupted_export_does_not_load_and_is_done_again(archive, tmp_path, monkeypatch):
    write, to = workers.ShardWorker.__call__, tmp_path / "set"

    def write_and_stop(self, members):
        write(self, members)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(workers.ShardWorker, "__call__", write_and_stop)
        assert command("export", archive, "--format=hf", "--to", to).exit_code == 1
    assert list(to.glob("data/*/scene-*")) and not (to / "export.json").exists()
    with pytest.raises(FileNotFoundError):
        datasets.load_dataset(str(to), cache_dir=tmp_path / "cache")
    export(archive, to, "nemo")
    assert not list(to.rglob("*.parquet")) and not (to / "_UNFINISHED").exists()


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--format=zip"], "--format cannot be 'zip'"),
        (["--format=nemo", "--kinds=image"], "cannot hold image samples"),
        (["--format=hf", "--min-agreement=0.5"], "--second-opinion"),
        (["--format=hf", "--split-by=nobody"], "column named nobody"),
        (["--format=hf", "--min-confidence=1"], "9 confidence"),
        (["--format=srt", "--min-confidence=0.5"], "--min-confidence is for datasets"),
        (["--format=hf"], "other files"),
    ],
)
def test_a_mistake_is_refused_and_nothing_is_touched(archive, tmp_path, options, advice):
    (tmp_path / "README.md").write_text("mine")
    done = command("export", archive, "--to", tmp_path, *options)
    assert done.exit_code == 2 and advice in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
