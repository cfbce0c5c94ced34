"""Reads what is to be learned from a manifest or an `sft` export, and holds some of it out."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

from tinyomni.catalog.labels import CAPTION_COLUMNS, TEXT_COLUMNS, cell, labels_of
from tinyomni.catalog.manifest import entry_of, make_entry, read_as
from tinyomni.catalog.tables import LOCATION_COLUMNS, TableError, is_manifest
from tinyomni.display import count, say
from tinyomni.errors import UsageError
from tinyomni.records.entry import Entry
from tinyomni.storage.errors import storage_errors
from tinyomni.storage.locations import filesystem, resolve
from tinyomni.storage.redaction import redact
from tinyomni.storage.unfinished import UNFINISHED
from tinyomni.text.splits import split_hash
from tinyomni.train.config import TrainConfig

_EXPORTED = ("train.jsonl", "validation.jsonl")
_HELD_OUT_SHARE, _MOST_HELD_OUT, _FEWEST_TO_HOLD_OUT = 0.05, 200, 40


@dataclass(frozen=True)
class Example:
    answers: tuple[str, ...]
    prompt: str | None = None  # None: the job's own
    sound: Entry | None = None  # if it proves to be a picture, the answer is its caption
    picture: Entry | None = None  # an image, or a video of one scene
    frames: tuple[tuple[float, str], ...] = ()  # a scene, as each frame's time and location
    span: tuple[float, float] = (0, 0)  # of that scene

    @property
    def locations(self) -> list[str]:
        return [entry.location for entry in (self.sound, self.picture) if entry] + [frame for _, frame in self.frames]

    @property
    def name(self) -> str:
        return redact(next(iter(self.locations), self.prompt or ""))


def training_and_validation(config: TrainConfig) -> tuple[list[Example], list[Example]]:
    manifest, exported_validation = resolve(config.manifest), None
    if not is_manifest(manifest):
        manifest, exported_validation = _files_of_export(manifest)
    examples = _read(manifest, config.root)
    if config.validation:
        return examples, _read(resolve(config.validation), config.root)
    if exported_validation:
        held_out = sorted(_read(exported_validation, config.root), key=lambda each: _split_order(each.name))
        return examples, held_out[:_MOST_HELD_OUT]
    if len(examples) < _FEWEST_TO_HOLD_OUT:
        return examples, []
    # Whole files are held out, but not one that is much of the data.
    room, held = min(_MOST_HELD_OUT, round(_HELD_OUT_SHARE * len(examples))), set()
    sizes = Counter(example.name for example in examples)
    for name in sorted(sizes, key=_split_order):
        if sizes[name] <= room:
            room -= sizes[name]
            held.add(name)
    return [each for each in examples if each.name not in held], [each for each in examples if each.name in held]


def _split_order(name: str) -> float:
    """By the last part of the path alone, so that moving the data holds out the same files."""
    return split_hash(name.rpartition("/")[2])


def _files_of_export(folder: str) -> tuple[str, str | None]:
    with storage_errors(f"The manifest {folder} cannot be read", "Check the path and your access to it"):
        storage, root = filesystem(folder)
        training, validation = (storage.exists(f"{root}/{name}") for name in _EXPORTED)
        if not training or storage.exists(f"{root}/{UNFINISHED}"):
            raise UsageError(f"{redact(folder)} is neither a manifest nor a finished export of --format sft.")
    return f"{folder}/{_EXPORTED[0]}", f"{folder}/{_EXPORTED[1]}" if validation else None


def _read(location: str, root: str | None) -> list[Example]:
    with storage_errors(f"The manifest {location} cannot be read", "Check the path and your access to it"):
        rows = [examples for examples, _ in read_as(_examples_of, location, root, also=("image", "prompt"))]
    if not any(rows):
        columns = f"{TEXT_COLUMNS[0]} or {CAPTION_COLUMNS[0]}"
        raise UsageError(f"The manifest {redact(location)} has nothing to learn. Give it a column named {columns}.")
    if unlabelled := rows.count([]):
        say(f"Leaving out {count(unlabelled, 'row')} with no text or captions.")
    return [example for examples in rows for example in examples]


def _examples_of(row: dict[str, str], number: int, folder: str) -> list[Example]:
    if "messages" in row:
        try:
            return [_from_chat(json.loads(row["messages"]), folder)]
        except ValueError, KeyError, TypeError:
            raise TableError(f"row {number} is not one user turn and one answer, as an sft export has") from None
    labels, prompt = labels_of(row), cell(row, "prompt") or None
    entry = entry_of(row, number, folder) if any(cell(row, key) for key in LOCATION_COLUMNS) else None
    image = make_entry(resolve(path, folder)) if (path := cell(row, "image")) else None
    if not (entry or image or prompt):
        raise TableError(f"row {number} has neither a file nor a prompt. Give it one, or remove the row")
    if image or not entry:
        answers = (labels.text,) if labels.text else labels.captions
        return [Example(answers, prompt, entry, image)] if answers else []
    heard = [Example((labels.text,), None if labels.captions else prompt, sound=entry)] if labels.text else []
    return heard + ([Example(labels.captions, prompt, picture=entry)] if labels.captions else [])


def _from_chat(messages: list[dict[str, Any]], folder: str) -> Example:
    question, answer = (_by_type(message["content"]) for message in messages)
    if [message["role"] for message in messages] != ["user", "assistant"]:
        raise ValueError
    sound, picture = (
        make_entry(resolve(question[kind][kind], folder)) if kind in question else None for kind in ("audio", "image")
    )
    scene = question.get("video", {"times": [], "video": [], "start": 0, "end": 0})
    frames = tuple(zip(scene["times"], (resolve(path, folder) for path in scene["video"]), strict=True))
    prompt = question["text"]["text"] if "text" in question else None
    return Example((answer["text"]["text"],), prompt, sound, picture, frames, (scene["start"], scene["end"]))


def _by_type(content: str | list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    items = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if len(by_type := {item["type"]: item for item in items}) < len(items):
        raise ValueError
    return by_type
