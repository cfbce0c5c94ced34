"""Builds each network when a request first needs it."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cached_property, partial

from torch import Tensor
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForImageTextToText,
    AutoProcessor,
    WhisperForConditionalGeneration,
)

from tinyomni.model.hub.checkpoint import Checkpoint
from tinyomni.model.hub.choice import ModelChoice
from tinyomni.model.hub.defaults import Precision
from tinyomni.model.loading import load_pretrained
from tinyomni.model.nn.linear import Module
from tinyomni.model.nn.placement import Placement
from tinyomni.model.speech.parakeet import Parakeet, parakeet_placement
from tinyomni.model.speech.projector import load_projection
from tinyomni.model.speech.whisper_encoder import WhisperEncoder
from tinyomni.model.speech.whisper_head import WhisperHead
from tinyomni.model.vlm.backbone import Backbone
from tinyomni.model.vlm.qwen import Qwen
from tinyomni.model.vlm.smolvlm import SmolVLM
from tinyomni.records.request import Speech

_BACKBONES: dict[str, type[Qwen] | type[SmolVLM]] = {"qwen3_5": Qwen, "smolvlm": SmolVLM}


class Heads:
    def __init__(
        self, choice: ModelChoice, on: Placement, thin_padding: bool = False, parakeet_on: Placement | None = None
    ) -> None:
        self.choice, self.on, self.thin_padding, self.parakeet_on = choice, on, thin_padding, parakeet_on or on

    @classmethod
    def best(cls, choice: ModelChoice, precision: Precision, thin_padding: bool) -> "Heads":
        return cls(choice, Placement.best(precision), thin_padding, parakeet_placement(precision))

    def describe_placement(self) -> str:
        differs = self.choice.parakeet and self.parakeet_on.precision != self.on.precision
        return f"{self.on} (Parakeet {self.parakeet_on.precision})" if differs else str(self.on)

    @cached_property
    def parakeet(self) -> Parakeet:
        assert self.choice.parakeet is not None
        return Parakeet(self.choice.parakeet, self.parakeet_on)

    @cached_property
    def backbone(self) -> Backbone:
        backbone, model = load_backbone(self.choice.backbone, hears := self.choice.head.uses_backbone, self.on)
        backbone.encode_audio = self._encode_audio if hears else None
        backbone.take(model)
        return backbone

    @cached_property
    def whisper(self) -> WhisperHead:
        model = load_pretrained(WhisperForConditionalGeneration, self.choice.whisper, self.on.dtype, encoder_layers=0)
        return WhisperHead(self.choice.whisper, model, self.encoder, self.on)

    @cached_property
    def encoder(self) -> WhisperEncoder:
        model = load_pretrained(WhisperForConditionalGeneration, self.choice.whisper, self.on.dtype, decoder_layers=0)
        return WhisperEncoder(model.model.encoder, self.on, self.thin_padding)

    @cached_property
    def _projection(self) -> Callable[[Tensor, Speech], Tensor]:
        return load_projection(self.choice, self.on.device)

    def _encode_audio(self, windows: Sequence[Speech]) -> list[Tensor]:
        return list(map(self._projection, self.encoder(windows), windows))


def load_backbone(checkpoint: Checkpoint, hears: bool, on: Placement) -> tuple[Backbone, Module]:
    """What builds prompts, and transformers' model: the engine takes its weights, and a trainer keeps it whole."""
    kind, config = _BACKBONES[checkpoint.family], AutoConfig.from_pretrained(checkpoint.folder())
    vision = {"config": deepcopy(config.vision_config), "key_mapping": {kind.vision_prefix: ""}}
    setattr(config.vision_config, kind.vision_depth, 0)  # the ViT's layers are read when a picture comes
    model = load_pretrained(AutoModelForImageTextToText, checkpoint, on.dtype, config=config)
    load_vision = partial(load_pretrained, AutoModel, checkpoint, on.dtype, **vision)
    return kind(model, load_vision, AutoProcessor.from_pretrained(checkpoint.folder()), hears, on), model
