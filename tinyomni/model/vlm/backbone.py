"""A vision-language backbone as a head: sound, pictures and text become one embedded prompt."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from tinyomni.errors import UsageError
from tinyomni.model.head import Head, Prompt, read_tokens
from tinyomni.model.hub.defaults import AUDIO_END, AUDIO_PAD, AUDIO_START
from tinyomni.model.nn.linear import Module
from tinyomni.model.nn.placement import Placement, send
from tinyomni.model.template import USER_TEXT, TemplateTokenizer
from tinyomni.records.request import Clip, Picture, Request, Result, Speech

_THINKING = re.compile(r"\A(?:.*</think>|\s*<think>.*)", re.DOTALL)


@dataclass(frozen=True)
class Block:
    """The embeddings that replace one placeholder token."""

    rows: Tensor
    grid: tuple[int, int] | None = None  # rows and columns, where positions follow the picture's layout


AudioEncoder = Callable[[Sequence[Speech]], list[Tensor]]


class Backbone(Head):
    picture_tokens: tuple[str, ...]  # the placeholders that `encode_images` fills
    vision_prefix: str  # a pattern for the start of the ViT's weight names
    vision_depth: str  # the config's name for its number of layers

    def __init__(
        self,
        model: Module,
        load_vision: Callable[[], Module],
        processor: Module,
        hears: bool,
        on: Placement,
    ) -> None:
        self.load_vision = load_vision
        self.processor, self.tokenizer, self.on = processor, processor.tokenizer, on
        self.template = TemplateTokenizer(self.tokenizer)
        self.chat = lru_cache(64)(self._chat)
        self.encode_audio: AudioEncoder | None = None  # set where prompts may hold sound
        needed = [*self.picture_tokens, *([AUDIO_START, AUDIO_PAD, AUDIO_END] if hears else [])]
        if missing := [token for token in needed if token not in self.template.controls]:
            raise UsageError(f"The model's tokenizer lacks {', '.join(missing)}. Fetch the model again.")
        self.placeholders = {self.template.controls[t] for t in needed if t not in (AUDIO_START, AUDIO_END)}
        # The config's stop token ends a document, the tokenizer's a chat turn.
        sources = (model.config.get_text_config(), model.generation_config, self.tokenizer)
        self.stop_tokens = frozenset(
            int(token)
            for source in sources
            if source.eos_token_id is not None
            for token in np.ravel(source.eos_token_id)
        )
        self.keep_for_tower(model)

    @abstractmethod
    def keep_for_tower(self, model: Module) -> None: ...

    @abstractmethod
    def take(self, model: Module) -> None:
        """Builds the decoder out of the model's weights."""

    @abstractmethod
    def patches(self, part: Picture | Clip) -> Tensor:
        """Normalized pixels, in the order that transformers' processor gives them."""

    @abstractmethod
    def encode_images(self, parts: Sequence[Picture | Clip]) -> list[list[Block]]:
        """For each part, one block for each of its placeholders."""

    @abstractmethod
    def skeleton(self, parts: Sequence[Speech | Picture | Clip | str]) -> str:
        """The chat prompt, with single placeholders for blocks and USER_TEXT for texts."""

    def _chat(self, *content: str) -> str:
        """One user turn in the checkpoint's template. Each item is "image", "video" or a piece of text."""
        items = [{"type": item} if item in ("image", "video") else {"type": "text", "text": item} for item in content]
        messages = [{"role": "user", "content": items}]
        return self.processor.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    def encode(self, requests: Sequence[Request]) -> list[Prompt]:
        parts = [part for request in requests for part in request.parts]
        sounds = [part for part in parts if isinstance(part, Speech)]
        sights = [part for part in parts if isinstance(part, Picture | Clip)]
        if sounds and self.encode_audio is None:
            raise UsageError("Sound can share a prompt with pictures only in a fused model. Use --asr fused.")
        heard = iter(self.encode_audio(sounds) if sounds and self.encode_audio else [])
        seen = iter(self.encode_images(sights) if sights else [])

        def blocks(request: Request) -> Iterator[Block]:
            for part in request.parts:
                if not isinstance(part, str):
                    yield from [Block(next(heard))] if isinstance(part, Speech) else next(seen)

        table = self.decoder.embedding
        return [embed(table, self.placeholders, self.tokenize(r), blocks(r), r.max_tokens) for r in requests]

    def tokenize(self, request: Request) -> list[int]:
        texts = [part for part in request.parts if isinstance(part, str)]
        if request.is_transcription:  # the projector was trained without the chat template
            return self.template.encode("".join(map(inline, request.parts)), texts)
        return self.template.encode(self.skeleton(request.parts), [text.strip() for text in texts])

    def read(self, request: Request, tokens: list[int], logprobs: list[float]) -> Result:
        result = read_tokens(self.tokenizer, tokens, logprobs, self.stop_tokens)
        if _THINKING.match(result.text):
            return replace(result, text=_THINKING.sub("", result.text).strip(), logprobs=())
        return result


def embed(
    table: Tensor, placeholders: set[int], skeleton_ids: list[int], blocks: Iterator[Block], max_tokens: int
) -> Prompt:
    """Each placeholder gives way to the next block."""
    ids: list[int] = []
    places, inserts, position = [], [], 0
    for token in skeleton_ids:
        count, offsets = 1, np.zeros((1, 3), np.int64)
        if token in placeholders:
            block = next(blocks)
            inserts.append((len(ids), block.rows))
            count = len(block.rows)
            offsets = np.indices((1, *block.grid)).reshape(3, -1).T if block.grid else np.arange(count)[:, None]
        ids += [token] * count
        places.append(np.broadcast_to(offsets + position, (count, 3)))
        position += int(offsets.max()) + 1
    embeddings = table[send(ids, table.device)]
    for start, rows in inserts:
        embeddings[start : start + len(rows)] = rows
    positions = send(np.concatenate(places), table.device)
    return Prompt(ids, embeddings, positions, position, max_tokens)


def inline(part: Speech | Picture | Clip | str) -> str:
    """How a part appears among the content of a chat turn."""
    if isinstance(part, Speech):
        return AUDIO_START + AUDIO_PAD + AUDIO_END
    return USER_TEXT if isinstance(part, str) else "image" if isinstance(part, Picture) else "video"


def normalize(pixels: np.ndarray, processor: Module, device: torch.device) -> Tensor:
    """uint8 [..., 3] → float32 on the device, scaled as the checkpoint's image or video processor scales it."""
    mean, std = send([processor.image_mean, processor.image_std], device).float()
    return send(pixels, device).float().mul_(processor.rescale_factor).sub_(mean).div_(std)
