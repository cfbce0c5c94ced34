"""Runs each example through the frozen encoders once, and keeps the result on disk."""

import hashlib
import io
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import gather_object

import tinyomni
from tinyomni.catalog.versions import current_versions
from tinyomni.display import count
from tinyomni.media.units import MediaError
from tinyomni.model.heads import Heads
from tinyomni.recipe import Recipe
from tinyomni.request import Clip, Picture, Request, Speech
from tinyomni.store.folder import Folder
from tinyomni.train.examples import Example
from tinyomni.train.progress import Pace, tell
from tinyomni.train.requests import Requests
from tinyomni.train.student import Item, Student
from tinyomni.window import FRAME_S

_SHOWN_CAUSES = 5
_MODALITIES = {Picture: "image", Clip: "video"}


@dataclass(frozen=True)
class Features:
    student: Student
    recipe: Recipe
    cache: Path

    def items(self, examples: Sequence[Example], only_sound: bool) -> tuple[list[Item], dict[str, int]]:
        """One item for each answer of each usable example, and how many others there were, by cause."""
        state, versions = PartialState(), current_versions(each for e in examples for each in e.locations)
        mine = list(enumerate(examples))[state.process_index :: state.num_processes]
        pace, outcomes = Pace("Encoding example", len(mine), time.monotonic()), []
        with closing(Requests(self.recipe)) as requests:
            for done, (number, example) in enumerate(mine, 1):
                try:
                    outcomes.append((number, self._items(example, versions, requests, only_sound)))
                except MediaError as error:
                    outcomes.append((number, str(error)))  # type: ignore[arg-type]
                pace.note(done)
        gathered = sorted(gather_object(outcomes))
        failures = [(outcome, examples[number].name) for number, outcome in gathered if isinstance(outcome, str)]
        causes = Counter(cause for cause, _ in failures)
        for cause, examples_lost in causes.most_common(_SHOWN_CAUSES):
            tell(f"Leaving out {count(examples_lost, 'example')}, such as {dict(failures)[cause]}: {cause}.")
        return [item for _, outcome in gathered if not isinstance(outcome, str) for item in outcome], dict(causes)

    def _items(self, example: Example, versions: dict[str, str], requests: Requests, only_sound: bool) -> list[Item]:
        sources = [entry and entry.source for entry in (example.sound, example.picture)]
        facts: list[Any] = [self._settings, sources, example.prompt, [versions.get(each) for each in example.locations]]
        facts += [example.frames, example.span, self.recipe.decode.window_s] if example.frames else []
        digest = hashlib.sha256(repr(facts).encode(errors="replace")).hexdigest()
        path = self.cache / digest[:2] / f"{digest}.pt"
        is_known = path.exists() and all(location in versions for location in example.locations)
        if not is_known:
            if only_sound and (example.picture or example.frames or not example.sound):
                raise MediaError("a projector learns from speech alone")
            buffer = io.BytesIO()
            torch.save(self._encode(requests(example)), buffer)
            Folder(str(path.parent)).publish(path.name, buffer.getvalue())
        stored = torch.load(path, mmap=True, weights_only=True)
        if only_sound and stored["modality"] != "audio":
            raise MediaError("a projector learns from speech alone")
        first = Item(path, stored["modality"], stored["length"], stored["speech_s"], (), example.answers)
        answers = (self.student.answer_ids(stored["ids"], answer) for answer in example.answers)
        items = [replace(first, answer=answer) for answer in answers]
        if max(item.length for item in items) > self.student.context:
            raise MediaError(f"it is longer than the model's {self.student.context:,} tokens")
        return items

    @cached_property
    def _settings(self) -> str:
        own, decode = self.student.projector and self.student.projector.spec, self.recipe.decode
        hearing = own and (own.encoder_digest, own.drops_padding, own.thin_padding)
        sight = (
            self.recipe.choice.backbone.revision,
            decode.picture,
            decode.frame,
            decode.scene_frames,
            self.recipe.prompts,
        )
        return repr((tinyomni.__version__, str(self.student.on), hearing, sight))

    @cached_property
    def _heads(self) -> Heads:
        projector = self.student.projector
        return Heads(self.recipe.choice, self.student.on, bool(projector and projector.spec.thin_padding))

    @torch.no_grad()
    def _encode(self, request: Request) -> dict[str, Any]:
        kinds = {type(part) for part in request.parts}
        if Speech in kinds and self.student.projector is None:
            raise MediaError("the base has no projector to hear it with. Run `tinyomni train align` first")
        ids, blocks = self.student.backbone.tokenize(request), list(self._blocks(request))
        seen = [name for kind, name in _MODALITIES.items() if kind in kinds]
        frames = [part.mel.shape[1] // 2 for part in request.parts if isinstance(part, Speech)]
        return {
            "ids": ids,
            "blocks": blocks,
            "modality": " with ".join(["audio"] * bool(frames) + seen) or "text",
            "length": len(self.student.prompts([{"ids": ids, "blocks": blocks}])[0].ids),
            "speech_s": max(frames, default=0) * FRAME_S,
        }

    def _blocks(self, request: Request) -> Iterator[dict[str, Any]]:
        for part in request.parts:
            if isinstance(part, Speech):
                assert self.student.projector is not None
                (features,) = self._heads.encoder([part])
                yield {"features": self.student.projector.heard(features, part).to("cpu", torch.half, copy=True)}
            elif not isinstance(part, str):
                (blocks,) = self.student.backbone.see([part])
                yield from ({"rows": block.rows.to("cpu", copy=True), "grid": block.grid} for block in blocks)
