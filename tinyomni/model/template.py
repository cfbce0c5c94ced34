"""Tokenizes prompts so that users' text can never become a control token."""

import re
from collections.abc import Iterable
from functools import lru_cache

from tinyomni.model.nn.linear import Module

USER_TEXT = "\ue000"  # stands for a user's text in a prompt's skeleton


class TemplateTokenizer:
    def __init__(self, tokenizer: Module) -> None:
        added = tokenizer.added_tokens_decoder.items()
        self.controls = {token.content: number for number, token in added}
        longest_first = sorted(self.controls, key=len, reverse=True)
        self.pattern = re.compile(f"({'|'.join(map(re.escape, longest_first))})")
        self.backend = tokenizer.backend_tokenizer
        self.encode_text = lru_cache(1024)(self._encode_text)

    def encode(self, skeleton: str, texts: Iterable[str]) -> list[int]:
        """Fills each USER_TEXT with the next text. For ordinary text, this equals tokenizing the filled string."""
        remaining, ids = iter(texts), []
        for piece in self.pattern.split(skeleton):
            if piece in self.controls:
                ids.append(self.controls[piece])
            else:
                ids += self.encode_text(re.sub(USER_TEXT, lambda _: next(remaining), piece))
        return ids

    def _encode_text(self, text: str) -> tuple[int, ...]:
        """The tokenizer's own stages, less the one that picks out added tokens."""
        if self.backend.normalizer is not None:
            text = self.backend.normalizer.normalize_str(text)
        words = self.backend.pre_tokenizer.pre_tokenize_str(text)
        return tuple(token.id for word, _ in words for token in self.backend.model.tokenize(word))
