"""Builds each network when a request first needs it, and says which head serves a request."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property, partial

import torch
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForImageTextToText,
    AutoProcessor,
    WhisperForConditionalGeneration,
)

from tinyomni.model.backbone import Backbone
from tinyomni.model.choice import ModelChoice
from tinyomni.model.head import Head
from tinyomni.model.loading import load_pretrained
from tinyomni.model.placement import Placement
from tinyomni.model.projector import load_projector
from tinyomni.model.qwen import Qwen
from tinyomni.model.smolvlm import SmolVLM
from tinyomni.model.whisper import WhisperEncoder
from tinyomni.model.whisper_head import WhisperHead
from tinyomni.request import Request, Speech

_BACKBONES: dict[str, type[Qwen] | type[SmolVLM]] = {"qwen3_5": Qwen, "smolvlm": SmolVLM}


class Heads:
    def __init__(self, choice: ModelChoice, on: Placement, thin_padding: bool = False) -> None:
        self.choice, self.on, self.thin_padding = choice, on, thin_padding

    def serving(self, request: Request) -> Head:
        return self.whisper if request.for_whisper else self.backbone

    @cached_property
    def backbone(self) -> Backbone:
        checkpoint, kind = self.choice.backbone, _BACKBONES[self.choice.backbone.family]
        config = AutoConfig.from_pretrained(checkpoint.folder())
        vision = {"config": deepcopy(config.vision_config), "key_mapping": {kind.vision_prefix: ""}}
        setattr(config.vision_config, kind.vision_depth, 0)  # the ViT's layers are read when a picture comes
        model = load_pretrained(AutoModelForImageTextToText, checkpoint, self.on.dtype, config=config)
        load_vision = partial(load_pretrained, AutoModel, checkpoint, self.on.dtype, **vision)
        processor = AutoProcessor.from_pretrained(checkpoint.folder())
        hearing = self._hear if self.choice.asr == "fused" else None
        return kind(model, load_vision, processor, hearing, self.on)

    @cached_property
    def whisper(self) -> WhisperHead:
        model = load_pretrained(WhisperForConditionalGeneration, self.choice.whisper, self.on.dtype, encoder_layers=0)
        return WhisperHead(self.choice.whisper, model, self.encoder, self.on)

    @cached_property
    def encoder(self) -> WhisperEncoder:
        model = load_pretrained(WhisperForConditionalGeneration, self.choice.whisper, self.on.dtype, decoder_layers=0)
        return WhisperEncoder(model.model.encoder, self.on, self.thin_padding)

    @cached_property
    def _projector(self) -> torch.nn.Module:
        width = self.backbone.decoder.embedding.shape[1]
        return load_projector(self.choice.backbone, self.encoder.width, width).to(self.on.device)

    def _hear(self, windows: Sequence[Speech]) -> list[Tensor]:
        # One window at a time and in float32, as on the model card: the class is not ours, and may not batch.
        return [self._projector(features[None].float())[0] for features in self.encoder(windows)]
