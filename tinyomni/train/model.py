"""The model that learns: transformers' layers, fed with the prompts that the engine builds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig

from tinyomni.model.head import Prompt
from tinyomni.model.heads import load_backbone
from tinyomni.model.hub.checkpoint import Checkpoint
from tinyomni.model.nn.linear import Module
from tinyomni.model.nn.placement import Placement, send
from tinyomni.model.speech.projector import Projector
from tinyomni.model.vlm.backbone import Block, embed
from tinyomni.records.request import Request


@dataclass(frozen=True)
class Item:
    """One prompt, whose encoded media is on disk, and one answer to it."""

    path: Path
    modality: str
    prompt_length: int
    speech_s: float
    answer: tuple[int, ...]
    references: tuple[str, ...]  # every answer that its example has

    @property
    def length(self) -> int:
        return self.prompt_length + len(self.answer)

    def load(self) -> dict[str, Any]:
        return dict(torch.load(self.path, weights_only=True))


class TrainableModel:
    """Positions are always given, so transformers never uses the `rope_deltas` that an earlier batch has left."""

    def __init__(self, checkpoint: Checkpoint, projector: Projector | None, on: Placement) -> None:
        self.on, self.projector = on, projector and projector.to(on.device)
        self.backbone, model = load_backbone(checkpoint, projector is not None, on)
        self.model = model.to(on.device)
        self.model.generation_config = GenerationConfig()  # a checkpoint's own penalties are not the job's
        self.table, self.unembedding = model.get_input_embeddings().weight, model.get_output_embeddings()
        self.context = model.config.get_text_config().max_position_embeddings
        self.has_three_axes = checkpoint.family == "qwen3_5"

    def answer_ids(self, prompt_ids: list[int], answer: str) -> tuple[int, ...]:
        tokenizer = self.backbone.tokenizer
        space = "" if tokenizer.decode(prompt_ids[-1:])[-1:].isspace() else " "  # as after "Assistant:"
        return (*self.backbone.template.encode_text(space + answer), tokenizer.eos_token_id)

    def prompts(self, encoded: Sequence[dict[str, Any]], projector: Module = None) -> list[Prompt]:
        sounds = [block["features"].to(self.on.device) for e in encoded for block in e["blocks"] if "features" in block]
        project: Module = projector or self.projector
        heard = iter(project(sounds) if sounds else [])

        def placed(block: dict[str, Any]) -> Block:
            return Block(block["rows"].to(self.on.device), block["grid"]) if "rows" in block else Block(next(heard))

        return [embed(self.table, self.backbone.placeholders, e["ids"], map(placed, e["blocks"]), 0) for e in encoded]

    def logits(self, items: Sequence[Item], answers: Sequence[Sequence[int]], learner: Module = None) -> Tensor:
        """float32, for each token of each answer. `learner` is the projector or the model, in a trainer's wrapping."""
        is_projector = getattr(learner, "module", learner) is self.projector
        model = self.model if is_projector or learner is None else learner
        prompts = self.prompts([item.load() for item in items], learner if is_projector else None)
        rows, places, is_asked = [], [], []
        for prompt, answer in zip(prompts, answers, strict=True):
            fed = send(answer[:-1], self.on.device).long()
            following = torch.arange(len(fed), device=fed.device) + prompt.next_position
            rows.append(torch.cat([prompt.embeddings, self.table[fed]]))
            places.append(torch.cat([prompt.positions, following[:, None].expand(-1, 3)]))
            is_asked.append(torch.arange(len(rows[-1]), device=fed.device) >= len(prompt.ids) - 1)
        wanted = pad_sequence(is_asked, batch_first=True)
        # Logits at every position would take more time and memory than all the layers.
        with self.unembedding.register_forward_pre_hook(lambda _, hidden: hidden[0][wanted]):
            output = model(**self._inputs(rows, places, "right"), use_cache=False)
        return output.logits.float()

    def losses(self, items: Sequence[Item], learner: Module = None) -> Tensor:
        """Of each token of the answers, and of nothing in the prompts."""
        answers = [item.answer for item in items]
        truth = send([token for answer in answers for token in answer], self.on.device)
        return F.cross_entropy(self.logits(items, answers, learner), truth, reduction="none")

    @torch.no_grad()
    def generate(self, items: Sequence[Item], max_tokens: int, sample: bool = False) -> list[list[int]]:
        """Each answer's tokens, with its stop token if it reached one."""
        prompts = self.prompts([item.load() for item in items])
        stops, was_training = sorted(self.backbone.stop_tokens), self.model.training
        choosing = {"do_sample": True, "top_k": 0} if sample else {"do_sample": False}
        config = GenerationConfig(max_new_tokens=max_tokens, eos_token_id=stops, pad_token_id=stops[0], **choosing)
        inputs = self._inputs([p.embeddings for p in prompts], [p.positions for p in prompts], "left")
        answers = self.model.eval().generate(**inputs, generation_config=config).tolist()
        self.model.train(was_training)
        return [row[: next((end for end, token in enumerate(row, 1) if token in stops), None)] for row in answers]

    def text(self, tokens: Sequence[int]) -> str:
        return self.backbone.read(Request((), 0), list(tokens), []).text

    def _inputs(self, rows: list[Tensor], places: list[Tensor], side: str) -> dict[str, Tensor]:
        def padded(tensors: list[Tensor]) -> Tensor:
            return pad_sequence(tensors, batch_first=True, padding_side=side)

        positions = padded(places).permute(2, 0, 1)
        return {
            "inputs_embeds": padded(rows),
            "position_ids": positions if self.has_three_axes else positions[0],
            "attention_mask": padded([torch.ones_like(each[:, 0]) for each in places]),
        }
