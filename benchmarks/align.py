"""Trains a projector for `lite` on synthesized Spanish, and scores it through the job. Needs espeak-ng.

python -m benchmarks.align [--keep FOLDER]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path
from typing import Any

import tinyomni
from benchmarks import synthetic
from benchmarks.timing import timed
from tinyomni.eval.evaluate import evaluate
from tinyomni.review.status import status_of
from tinyomni.text.metrics import normalize

_SETS = {
    "test": (200, synthetic.TEST_VOICES),
    "validation": (48, synthetic.VALIDATION_VOICES),
    "train": (1200, synthetic.TRAINING_VOICES),
}
# Muon works in bf16. Where a CPU emulates that, the default width would add half to each step's time.
_OPTIONS = ["--base", "lite", "--steps", "400", "--hidden", "512"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.align", description=__doc__)
    parser.add_argument("--corpus", type=Path, default=Path(__file__).parents[2] / "shared/corpus")
    parser.add_argument("--keep", type=Path, help="a new folder for the clips, the model and the results")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        seconds, report = timed(lambda: _measure((options.keep or Path(scratch)).resolve(), options.corpus.resolve()))
    print(json.dumps(report | {"minutes": round(seconds / 60, 1)}, indent=1))


def _measure(folder: Path, corpus: Path) -> dict[str, Any]:
    sentences = synthetic.sentences(seed=0)
    texts = {name: list(islice(sentences, size)) for name, (size, _) in _SETS.items()}
    manifests = {name: synthetic.speak(folder, name, texts[name], voices) for name, (_, voices) in _SETS.items()}
    model = folder / "model"
    command = ["train", "align", manifests["train"], "--validation", manifests["validation"], "--out", model, *_OPTIONS]
    training_s, _ = timed(lambda: subprocess.run([sys.executable, "-m", "tinyomni", *map(str, command)], check=True))
    report = {
        "vocabulary": len({word for text in normalize(texts["train"]) for word in text.split()}),
        "training_minutes": round(training_s / 60, 1),
        "unseen sentences and voices": _score(manifests["test"], None, model),
    }
    if corpus.is_dir():
        lines = (corpus / "speech/references.jsonl").read_text().splitlines(keepends=True)
        (real := folder / "common-voice.jsonl").write_text("".join(line for line in lines if "common_voice_es" in line))
        report["Common Voice"] = _score(real, str(corpus / "speech"), model)
    return report


def _score(manifest: Path, root: str | None, model: Path) -> dict[str, Any]:
    """Where the job hears another language, Whisper's head writes the text. The flags count those clips."""
    tinyomni.run(manifest, out := manifest.with_name(f"{manifest.stem}-text"), root=root, model=model)
    return {"wer": evaluate(str(out), str(manifest), root=root)["scores"]["wer"], "flags": status_of(out)["flags"]}


if __name__ == "__main__":
    main()
