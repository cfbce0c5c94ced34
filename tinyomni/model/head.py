"""What the engine needs from a model: prompts in, tokens chosen, text out."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean

from torch import Tensor

from tinyomni.model.nn.decoder import Decoder
from tinyomni.model.nn.linear import Module
from tinyomni.model.nn.step import Memory
from tinyomni.records.request import Request, Result


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    embeddings: Tensor  # [tokens, width]
    positions: Tensor  # [tokens, 3]
    next_position: int  # less than the token count after a picture
    max_tokens: int
    memory: Memory | None = None


class Head(ABC):
    decoder: Decoder
    stop_tokens: frozenset[int]

    @abstractmethod
    def encode(self, requests: Sequence[Request]) -> list[Prompt]: ...

    def choose(self, logits: Tensor, requests: Sequence[Request], steps: list[int]) -> tuple[Tensor, Tensor]:
        """Each row's next token and its log-probability. steps counts the tokens that each request has so far."""
        logprobs, tokens = logits.log_softmax(-1).max(-1)
        return tokens, logprobs

    @abstractmethod
    def read(self, request: Request, tokens: list[int], logprobs: list[float]) -> Result: ...


def read_tokens(tokenizer: Module, tokens: list[int], logprobs: list[float], stop_tokens: frozenset[int]) -> Result:
    written = [token for token in tokens if token not in stop_tokens]
    text = tokenizer.decode(written, skip_special_tokens=True)
    # In a byte-level vocabulary, a token's name has one character for each byte.
    sizes = (len(name or "") for name in tokenizer.convert_ids_to_tokens(written))
    _, *ends = accumulate(sizes, initial=len(text.lstrip()) - len(text))
    confidence = math.exp(fmean(logprobs)) if logprobs else None
    return Result(text.strip(), tuple(tokens), confidence, logprobs=tuple(zip(ends, logprobs, strict=False)))
