"""`tinyomni run` on real speech, against faster-whisper: speed, word errors, languages and the glossary."""

import random
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

import wordfreq

import tinyomni
from benchmarks import faster
from benchmarks.corpus import plain, references, wer
from benchmarks.scale import measure
from benchmarks.timing import Row, timed
from tinyomni.model.hub.checkpoint import Checkpoint
from tinyomni.model.hub.defaults import WHISPER
from tinyomni.text.lexicon import count_english, zipf
from tinyomni.text.metrics import edits, normalize

_SMALL, _TURBO = WHISPER["cascade for lite"], WHISPER["cascade"]
_LONG = re.compile(r"long_(asterisk|mexico|venezuela)")
_WARM_UP = "not_spanish/common_voice_ca_20882704.mp3"  # needs both heads
_NEVER_SAID, _COPIES = 1000, 3


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    rows: dict[Path, dict[str, Any]]

    def texts(self, paths: Sequence[Path]) -> list[str]:
        return [self.rows[path]["transcript"] for path in paths]


def run(paths: Sequence[Path], *options: Any) -> Run:
    with tempfile.TemporaryDirectory() as out:
        usage = measure("run", *paths, "--out", out, "--model", "lite", "--max-caption-tokens", 1, *options, every_s=2)
        return Run(usage.seconds, usage.peak_bytes, {Path(row["uri"]): row for row in tinyomni.read(out).to_pylist()})


def small_rows(corpus: Path) -> Iterator[Row]:
    truth = references(corpus, "speech")
    clips = [path for path in truth if path.name.startswith("common_voice_es")]
    peer = faster.load(Checkpoint.resolve(_SMALL))
    ways = (faster.clips_one_by_one, faster.clips_batched)
    faster.clips_one_by_one(peer, clips[:1])
    best = min(ways, key=lambda way: timed(partial(way, peer, clips[:8]))[0])
    start_up_s = run([corpus / _WARM_UP]).seconds
    yield _compare("Short clips, `lite`", corpus, clips, start_up_s, timed(partial(best, peer, clips)), _SMALL)
    recordings = [path for path in truth if _LONG.match(path.name)]
    theirs = timed(partial(faster.recordings_batched, peer, recordings))
    yield _compare("Long recordings, `lite`", corpus, recordings, start_up_s, theirs, _SMALL)


def turbo_rows(corpus: Path) -> Iterator[Row]:
    recordings = [path for path in references(corpus, "speech") if _LONG.match(path.name)]
    theirs = timed(partial(faster.recordings_batched, faster.load(Checkpoint.resolve(_TURBO)), recordings))
    start_up_s = run([corpus / _WARM_UP], "--whisper", _TURBO).seconds
    yield _compare("Long recordings, with turbo", corpus, recordings, start_up_s, theirs, _TURBO)


def _compare(
    work: str, corpus: Path, paths: list[Path], start_up_s: float, theirs: tuple[float, list[str]], whisper: str
) -> Row:
    """Steady state is what the files add to a run of one clip, which loads both heads."""
    lines = references(corpus, "speech")
    with tempfile.TemporaryDirectory() as folder:  # each several times, or the noise in the start-up would show
        copies = [path.copy(Path(folder, f"{n}-{path.name}")) for n in range(1, _COPIES) for path in paths]
        ours = run([corpus / _WARM_UP, *paths, *copies], "--whisper", whisper)
    truths, ours_s = [lines[path].get("text") for path in paths], (ours.seconds - start_up_s) / _COPIES
    note = (
        f"{sum(lines[path]['duration_s'] for path in paths) / ours_s:.0f}× real time; "
        f"WER {wer(truths, ours.texts(paths)):.1%} against {wer(truths, theirs[1]):.1%}; "
        f"start-up {start_up_s:.0f} s; peak memory {ours.peak_bytes / 1e9:.1f} GB"
    )
    return Row(work, ours_s, f"faster-whisper {whisper.rpartition('-')[2]}, int8", theirs[0], note)


def quality_rows(corpus: Path) -> Iterator[str]:
    """Thresholds were set on every other clip, so the languages of the rest are also counted apart."""
    truth = references(corpus, "speech", "spontaneous", "not_spanish")
    spanish = sorted(path for path in truth if path.name.startswith(("common_voice_es", "cv_sps")))
    others = sorted(path for path in truth if path.parent.name == "not_spanish" and path.name.startswith("common"))
    free = [path for path in truth if path.parent.name == "spontaneous"]
    read = [path for path in spanish if path not in free]
    drifting = [path for path in truth if re.match("long_(uruguay|chile)", path.name)]
    for whisper in (_SMALL, _TURBO):
        done = run(list({*spanish, *others, *free, *drifting}), "--whisper", whisper)
        languages = {path: {each["language"] for each in row["segments"]} for path, row in done.rows.items()}
        named = [languages[path] == {truth[path]["language"]} for path in others]
        flagged = ["other_language" in done.rows[path]["flags"] for path in others]
        unheard = [gap for path in drifting for gap in done.rows[path]["gaps"] if gap["reason"] == "unintelligible"]
        mistaken = sum(bool(languages[path] - {"es"}) for path in spanish)
        english = count_english(" ".join(done.texts(drifting)), "es")
        yield (
            f"With {whisper}: WER {wer([truth[path]['text'] for path in free], done.texts(free)):.1%} on free speech, "
            f"and {wer([truth[path]['text'] for path in read], done.texts(read)):.1%} on read speech. "
            f"Of {len(others)} clips in other languages, {sum(named)} are named rightly and {sum(flagged)} flagged "
            f"(of the {len(others[1::2])} held out, {sum(named[1::2])} and {sum(flagged[1::2])}). "
            f"Of {len(spanish)} Spanish clips, {mistaken} are taken for another. The Uruguay and Chile recordings have "
            f"{english} English words and {sum(gap['end'] - gap['start'] for gap in unheard):.0f} s of unwritten voice."
        )


def int8_rows(corpus: Path) -> Iterator[str]:
    lines = references(corpus, "speech", "spontaneous").items()
    truth = {path: line["text"] for path, line in lines if line.get("text") and line["language"] == "es"}
    for precision in ("auto", "fp32"):
        texts = run(list(truth), "--precision", precision).texts(list(truth))
        wrong, words, *_ = edits(normalize(list(truth.values())), normalize(texts)).sum(1)
        yield f"With --precision {precision}: {wrong} errors in {words} words, {wrong / words:.2%}, as `eval` counts."


def glossary_rows(corpus: Path) -> Iterator[Row]:
    lines = references(corpus, "speech", "spontaneous").items()
    truth = {
        path: line["text"]
        for path, line in lines
        if line.get("text") and re.match("common_voice_es|cv_|long_", path.name)
    }
    names = {path: _rare_names(text) for path, text in truth.items()}
    paths, said = list(truth), {word for text in truth.values() for word in plain(text).split()}
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as file:
        print(*{name for own in names.values() for name in own}, *_names_outside(said), sep="\n", file=file, flush=True)
        without, told = run(paths), run(paths, "--glossary", file.name)

    def misspelt(done: Run) -> set[tuple[Path, str]]:
        written = {path: re.findall(r"\w+", row["transcript"].lower()) for path, row in done.rows.items()}
        return {(path, name) for path in paths for name in names[path] if name.lower() not in written[path]}

    elsewhere = [path for path in paths if not names[path]]
    rates = [wer([truth[path] for path in elsewhere], done.texts(elsewhere)) for done in (told, without)]
    note = (
        f"{len(misspelt(without) - misspelt(told))} of {len(misspelt(without))} misspelt names mended, "
        f"{len(misspelt(told) - misspelt(without))} spoilt; WER elsewhere {rates[0]:.1%} against {rates[1]:.1%}"
    )
    yield Row("A whole job with `--glossary`", told.seconds, "the same without", without.seconds, note)


def _rare_names(text: str) -> set[str]:
    """Capitalized within a sentence, and written less than ten times in a million words."""
    return {name for name in re.findall(r"(?<=[\w,] )[A-ZÁÉÍÓÚÑ]\w{2,}", text) if zipf(name, "es") < 4}


def _names_outside(said: set[str]) -> list[str]:
    """Cities, and words that are as common in English as in Spanish, as names are."""
    cities = {zone.rpartition("/")[2].replace("_", " ") for zone in available_timezones()}
    rare = wordfreq.top_n_list("es", 60_000)[20_000:]
    shared = {word.capitalize() for word in rare if len(word) > 4 and abs(zipf(word, "en") - zipf(word, "es")) < 0.4}
    unsaid = (
        name for name in cities | shared if name.replace(" ", "").isalpha() and said.isdisjoint(plain(name).split())
    )
    return random.Random(0).sample(sorted(unsaid), _NEVER_SAID)
