"""A training's --out: a hidden working folder while it runs, and a whole model once it is done."""

import json
import os
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from tinyomni.errors import UsageError
from tinyomni.model.hub.checkpoint import OWN_PROJECTOR_CONFIG, OWN_PROJECTOR_WEIGHTS, Checkpoint
from tinyomni.model.hub.defaults import AUDIO_END, AUDIO_PAD, AUDIO_START
from tinyomni.storage.folder import Folder
from tinyomni.storage.locations import is_remote, resolve
from tinyomni.storage.lock import exclusive
from tinyomni.storage.unfinished import unused_folder
from tinyomni.train.card import RECORD

_WORKING = "_training"
_LAST = "config.json"  # without it, a folder is not a model
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "added_tokens.json")
_SPARE_TOKEN = '"<|reserved_special_token_{}|>"'


class Workspace:
    def __init__(self, out: str) -> None:
        if is_remote(out):
            raise UsageError("A model is written to a disk. Give --out a folder, and copy it afterwards.")
        self.out = Path(resolve(out)).absolute()
        self.working = self.out / _WORKING
        self.base, self.result = self.working / "base", self.working / "result"
        self.features, self.checkpoints = self.working / "features", self.working / "checkpoints"
        unused_folder(out, "--out", "model", {_WORKING}, lambda name: name != _LAST)

    def claimed(self) -> AbstractContextManager[None]:
        """By the first of a training's processes."""
        return exclusive(Folder(str(self.working))) if os.environ.get("RANK", "0") == "0" else nullcontext()

    def remember(self, name: str, facts: Mapping[str, Any]) -> dict[str, Any]:
        """The facts as a stopped training noted them, if it has anything to go on from; or else these."""
        if not (path := self.working / f"{name}.json").exists() or not any(self.checkpoints.glob("*")):
            self.working.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(facts))
        return dict(json.loads(path.read_text()))

    def require_same(self, settings: Mapping[str, Any]) -> None:
        earlier = self.remember("settings", settings)
        if changed := [name.replace("_", "-") for name in settings if settings[name] != earlier.get(name)]:
            raise UsageError(
                f"{self.out} holds a stopped training with another {', '.join(changed)}. "
                "Repeat that command, or give another --out."
            )

    def stage(self, checkpoint: Checkpoint, hears: bool) -> None:
        """Links the backbone's files, less any projector. Where it is to hear, its tokenizer gets the card's tokens."""
        source = checkpoint.folder()
        shutil.rmtree(self.base, ignore_errors=True)
        self.base.mkdir(parents=True)
        lacks_tokens = hears and AUDIO_PAD.encode() not in (source / _TOKENIZER_FILES[0]).read_bytes()
        for name in backbone_files(checkpoint):
            if lacks_tokens and name in _TOKENIZER_FILES:
                content = (source / name).read_bytes()
                for number, token in enumerate((AUDIO_START, AUDIO_PAD, AUDIO_END)):  # spare ones, so no weight changes
                    content = content.replace(_SPARE_TOKEN.format(number).encode(), f'"{token}"'.encode())
                (self.base / name).write_bytes(content)
            else:
                (self.base / name).symlink_to((source / name).resolve())

    def staged(self, checkpoint: Checkpoint) -> Checkpoint:
        return Checkpoint(str(self.base), checkpoint.revision, backbone_files(checkpoint), is_local=True)

    def begin_result(self, with_weights: bool) -> Path:
        shutil.rmtree(self.result, ignore_errors=True)
        weights = None if with_weights else shutil.ignore_patterns("*.safetensors", "*.safetensors.index.json")
        return shutil.copytree(self.base, self.result, ignore=weights, copy_function=shutil.copyfile)

    def publish(self) -> None:
        for path in sorted(self.result.iterdir(), key=lambda path: path.name == _LAST):
            path.replace(self.out / path.name)
        shutil.rmtree(self.working)


def backbone_files(checkpoint: Checkpoint) -> tuple[str, ...]:
    others = (OWN_PROJECTOR_CONFIG, OWN_PROJECTOR_WEIGHTS, RECORD)
    return tuple(name for name in checkpoint.files if name not in others and not name.startswith("audio_projector."))
