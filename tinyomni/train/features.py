"""Runs each example through the frozen encoders once, and keeps the result on disk."""

import hashlib
import io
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
from tinyomni.display import Progress, count
from tinyomni.model.heads import Heads
from tinyomni.records.request import Clip, Picture, Request, Speech
from tinyomni.records.units import MediaError
from tinyomni.records.window import FRAME_S
from tinyomni.settings import ResolvedSettings
from tinyomni.storage.folder import Folder
from tinyomni.train.examples import Example
from tinyomni.train.model import Item, TrainableModel
from tinyomni.train.progress import tell
from tinyomni.train.requests import Requests

_SHOWN_CAUSES = 5
_MODALITIES = {Picture: "image", Clip: "video"}


@dataclass(frozen=True)
class Features:
    trainable: TrainableModel
    settings: ResolvedSettings
    cache: Path

    def items(self, examples: Sequence[Example], only_sound: bool) -> tuple[list[Item], dict[str, int]]:
        """One item for each answer of each usable example, and how many others there were, by cause."""
        state, versions = PartialState(), current_versions(each for e in examples for each in e.locations)
        mine = list(enumerate(examples))[state.process_index :: state.num_processes]
        progress, outcomes = Progress("Encoding example", len(mine), write=tell), []
        with closing(Requests(self.settings)) as requests:
            for done, (number, example) in enumerate(mine, 1):
                try:
                    outcomes.append((number, self._items(example, versions, requests, only_sound)))
                except MediaError as error:
                    outcomes.append((number, str(error)))  # type: ignore[arg-type]
                progress.note(done)
        gathered = sorted(gather_object(outcomes))
        failures = [(outcome, examples[number].name) for number, outcome in gathered if isinstance(outcome, str)]
        causes = Counter(cause for cause, _ in failures)
        for cause, examples_lost in causes.most_common(_SHOWN_CAUSES):
            tell(f"Leaving out {count(examples_lost, 'example')}, such as {dict(failures)[cause]}: {cause}.")
        return [item for _, outcome in gathered if not isinstance(outcome, str) for item in outcome], dict(causes)

    def _items(self, example: Example, versions: dict[str, str], requests: Requests, only_sound: bool) -> list[Item]:
        sources = [entry and entry.source for entry in (example.sound, example.picture)]
        facts: list[Any] = [self._settings, sources, example.prompt, [versions.get(each) for each in example.locations]]
        facts += [example.frames, example.span, self.settings.window_s] if example.frames else []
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
        answers = (self.trainable.answer_ids(stored["ids"], answer) for answer in example.answers)
        items = [replace(first, answer=answer) for answer in answers]
        if max(item.length for item in items) > self.trainable.context:
            raise MediaError(f"it is longer than the model's {self.trainable.context:,} tokens")
        return items

    @cached_property
    def _settings(self) -> str:
        own, decode = self.trainable.projector and self.trainable.projector.spec, self.settings.decoding()
        hearing = own and (own.encoder_digest, own.drops_padding, own.thin_padding)
        sight = (
            self.settings.choice.backbone.revision,
            decode.picture,
            decode.frame,
            decode.scene_frames,
            self.settings.prompts,
        )
        return repr((tinyomni.__version__, str(self.trainable.on), hearing, sight))

    @cached_property
    def _heads(self) -> Heads:
        projector = self.trainable.projector
        return Heads(self.settings.choice, self.trainable.on, bool(projector and projector.spec.thin_padding))

    @torch.no_grad()
    def _encode(self, request: Request) -> dict[str, Any]:
        kinds = {type(part) for part in request.parts}
        if Speech in kinds and self.trainable.projector is None:
            raise MediaError("the base has no projector to hear it with. Run `tinyomni train align` first")
        ids, blocks = self.trainable.backbone.tokenize(request), list(self._blocks(request))
        seen = [name for kind, name in _MODALITIES.items() if kind in kinds]
        frames = [part.mel.shape[1] // 2 for part in request.parts if isinstance(part, Speech)]
        return {
            "ids": ids,
            "blocks": blocks,
            "modality": " with ".join(["audio"] * bool(frames) + seen) or "text",
            "length": len(self.trainable.prompts([{"ids": ids, "blocks": blocks}])[0].ids),
            "speech_s": max(frames, default=0) * FRAME_S,
        }

    def _blocks(self, request: Request) -> Iterator[dict[str, Any]]:
        for part in request.parts:
            if isinstance(part, Speech):
                assert self.trainable.projector is not None
                (features,) = self._heads.encoder([part])
                yield {"features": self.trainable.projector.heard(features, part).to("cpu", torch.half, copy=True)}
            elif not isinstance(part, str):
                (blocks,) = self.trainable.backbone.encode_images([part])
                yield from ({"rows": block.rows.to("cpu", copy=True), "grid": block.grid} for block in blocks)
