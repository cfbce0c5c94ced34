import json
import shutil

import pytest
from safetensors.torch import load_file, save_file

from tests.support import speech, write_media
from tinyomni.check.samples import make_image
from tinyomni.train.start import train

ALIGN = {"steps": 6, "hidden": 32, "batch_size": 2, "save_every": 2}
POOR = "it is a blob"  # a habit that SFT teaches, for GRPO to undo
ANSWERS = {
    "audio": "Se oye la voz {}.",
    "image": "Una mancha de color {}.",
    "both": "Hay luz y voz {}.",
    "text": "Es el {}.",
}


@pytest.fixture(scope="session")
def lessons(tmp_path_factory):
    """A manifest to train on and one to hold out, with every modality."""
    folder = tmp_path_factory.mktemp("lessons")
    for name, numbers in (("train", range(4)), ("held", range(4, 6))):
        rows = []
        for n in numbers:
            write_media(folder / f"{n}.wav", speech(1 + n / 4, n))
            make_image(64, 64 + 16 * n, n).save(folder / f"{n}.png")
            text = {kind: answer.format("abcdef"[n]) for kind, answer in ANSWERS.items()}
            rows += [
                {"path": f"{n}.wav", "text": text["audio"]},
                {"path": f"{n}.png", "captions": [text["image"], *[POOR] * (name == "train") * 2]},
                {"path": f"{n}.wav", "image": f"{n}.png", "text": text["both"]},
                {"prompt": f"¿Cuál es el {n}?", "text": text["text"]},
            ]
        lines = "".join(json.dumps(row) + "\n" for row in rows)
        (folder / f"{name}.jsonl").write_text(lines)
        (folder / f"{name}-mended.jsonl").write_text(lines.replace(f', "{POOR}"', ""))
    return folder


@pytest.fixture(scope="session")
def run_training(lessons):
    def run_training(phase, base, out, **options):
        options = {"validation": lessons / "held.jsonl", "cache": lessons / "cache", "precision": "fp32"} | options
        return train(phase, options.pop("manifest", lessons / "train.jsonl"), out, base=base, **options)

    return run_training


@pytest.fixture(scope="session")
def base(tiny, tmp_path_factory):
    """With sharper logits. LoRA cannot change their scale, and the random model's samples would stay noise."""
    folder = shutil.copytree(tiny.backbone.name, tmp_path_factory.mktemp("base") / "model")
    weights = load_file(folder / "model.safetensors")
    weights["model.language_model.norm.weight"] += 2
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


@pytest.fixture(scope="session")
def aligned(run_training, base, tiny, tmp_path_factory):
    run_training("align", base, out := tmp_path_factory.mktemp("aligned"), **ALIGN, whisper=tiny.whisper.name)
    return out
