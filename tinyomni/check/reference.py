"""The model card's steps in plain transformers, one item at a time. Nothing here uses the engine's code."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from transformers.video_utils import VideoMetadata

from tinyomni.check.samples import Sample
from tinyomni.media.audio.mel import log_mel
from tinyomni.model.hub.choice import ModelChoice
from tinyomni.model.loading import load_pretrained
from tinyomni.model.nn.linear import Module
from tinyomni.model.nn.placement import Placement
from tinyomni.model.speech.projector import load_projection
from tinyomni.records.request import Speech

_NEVER = -1  # a stop token that cannot occur


@dataclass(frozen=True)
class Trace:
    ids: list[int]  # of the prompt
    tokens: list[int]  # what was, or would have been, chosen at each step
    logits: Tensor  # float32 [steps, vocabulary]


class Reference:
    def __init__(self, choice: ModelChoice, on: Placement) -> None:
        self.choice, self.on = choice, on
        self.model = load_pretrained(transformers.AutoModelForImageTextToText, choice.backbone, on.dtype).to(on.device)
        self.processor = transformers.AutoProcessor.from_pretrained(choice.backbone.folder())

    @cached_property
    def ear(self) -> tuple[Module, Module, Module]:
        whisper = load_pretrained(transformers.WhisperModel, self.choice.whisper, self.on.dtype)
        extractor = transformers.WhisperFeatureExtractor.from_pretrained(self.choice.whisper.folder())
        return extractor, whisper.encoder.to(self.on.device), load_projection(self.choice, self.on.device)

    @torch.no_grad()
    def generate(self, sample: Sample, steps: int, follow: list[int] | None = None) -> Trace:
        """Takes exactly `steps` greedy steps, or those of `follow`."""
        heard = None if sample.sound is None else self.encode_audio(sample.sound)
        options: dict[str, Any] = {"max_new_tokens": steps, "do_sample": False, "repetition_penalty": 1.0}
        options |= {"eos_token_id": _NEVER, "pad_token_id": 0, "output_logits": True, "return_dict_in_generate": True}
        if follow is not None:
            remaining = iter(follow)
            options["prefix_allowed_tokens_fn"] = lambda *_: [next(remaining)]

        embed = self.model.get_input_embeddings()
        if heard is not None and sample.image is None and sample.clip is None:
            ids = self._transcription_ids(sample.text, heard.shape[1])
            output = self.model.generate(inputs_embeds=self._scatter(ids, embed(ids), heard), **options)
        else:
            inputs = self.chat_inputs(sample, 0 if heard is None else heard.shape[1]).to(self.on.device)
            ids = inputs["input_ids"]
            # The card has no joint example. A hook leaves pictures and positions wholly to transformers.
            with embed.register_forward_hook(lambda _, given, embedded: self._scatter(given[0], embedded, heard)):
                output = self.model.generate(**inputs, **options)
        logits = torch.cat(output.logits).float().cpu()
        return Trace(ids[0].tolist(), logits.argmax(-1).tolist(), logits)

    def chat_inputs(self, sample: Sample, audio_tokens: int = 0, max_pixels: int | None = None) -> Any:
        content: list[dict[str, str]] = []
        media: dict[str, Any] = {}
        if sample.image is not None:
            content.append({"type": "image"})
            media |= {"images": [sample.image], "do_resize": max_pixels is not None}
            if self.choice.backbone.family == "smolvlm":
                media["do_image_splitting"] = False
            elif max_pixels is not None:
                least = min(self.processor.image_processor.size["shortest_edge"], max_pixels)
                media["size"] = {"shortest_edge": least, "longest_edge": max_pixels}
        if sample.clip is not None:
            content.append({"type": "video"})
            milliseconds = [round(1000 * time) for time in sample.clip.times]
            metadata = VideoMetadata(total_num_frames=milliseconds[-1] + 1, fps=1000, frames_indices=milliseconds)
            media |= {"videos": [[sample.clip.frames]], "video_metadata": [metadata]}
            media |= {"do_sample_frames": False, "do_resize": False}
        audio = f"<|audio_start|>{'<|audio_pad|>' * audio_tokens}<|audio_end|>" if audio_tokens else ""
        messages = [{"role": "user", "content": [*content, {"type": "text", "text": audio + sample.text}]}]
        text = self.processor.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        return self.processor(text=[text], **media, return_tensors="pt")

    def mel(self, sound: np.ndarray) -> Tensor:
        return self.ear[0](sound, sampling_rate=16_000, return_tensors="pt").input_features

    def encode_audio(self, sound: np.ndarray) -> Tensor:
        extractor, encoder, project = self.ear
        features = encoder(self.mel(sound).to(self.on.device, self.on.dtype)).last_hidden_state
        return project(features[0], Speech(log_mel(sound, extractor.feature_size)))[None]  # for its length alone

    def _transcription_ids(self, prompt: str, audio_tokens: int) -> Tensor:
        tokenizer = self.processor.tokenizer
        ids = tokenizer.convert_tokens_to_ids(["<|audio_start|>", *["<|audio_pad|>"] * audio_tokens, "<|audio_end|>"])
        return torch.tensor([ids + tokenizer(prompt, add_special_tokens=False).input_ids], device=self.on.device)

    def _scatter(self, ids: Tensor, embedded: Tensor, heard: Tensor | None) -> Tensor:
        if heard is None or ids.ndim < 2 or ids.shape[1] == 1:  # only the prompt holds sound
            return embedded
        mask = ids == self.processor.tokenizer.convert_tokens_to_ids("<|audio_pad|>")
        return embedded.masked_scatter(mask[..., None], heard.to(embedded.dtype))
