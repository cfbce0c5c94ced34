"""One head's words for a window, each placed on the window's frames."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple, Self

import numpy as np

from tinyomni.records.request import HeadName, Request, Result
from tinyomni.records.result import UnitResult
from tinyomni.records.window import Window
from tinyomni.text.sentences import split_words, tokens_by_word


class Heard(NamedTuple):
    request: Request  # that gave the result, to be made again if that went wrong
    result: Result
    opinion: str | None = None  # another head's text for the same sound


@dataclass(frozen=True)
class Draft:
    window: Window
    head: HeadName
    words: list[str]  # as `split_words` gives them
    frames: list[np.ndarray]
    logprobs: list[list[float]]  # of each word's tokens
    confidence: float | None
    language: str | None
    flags: tuple[str, ...] = ()

    @classmethod
    def of(cls, window: Window, head: HeadName, result: Result, frames: list[np.ndarray]) -> Self:
        words = split_words(result.text)
        logprobs = [
            [result.logprobs[token][1] for token in tokens] for tokens in tokens_by_word(result.text, result.logprobs)
        ]
        return cls(window, head, words, frames, logprobs, result.confidence, result.language, result.flags)

    @property
    def text(self) -> str:
        return "".join(self.words).strip()

    def confidence_of(self, first: int, last: int) -> float | None:
        logprobs = [logprob for word in self.logprobs[first:last] for logprob in word]
        is_whole = last - first == len(self.words)
        return math.exp(fmean(logprobs)) if logprobs and not is_whole else self.confidence

    def part(self, start: int, end: int) -> Self:
        """Those frames, with the words that begin in them."""
        first, last = (self.word_at(frame) for frame in (start, end))
        return replace(
            self,
            window=self.window.part(start, end),
            words=self.words[first:last],
            frames=[own[own < end] - start for own in self.frames[first:last]],
            logprobs=self.logprobs[first:last],
            confidence=self.confidence_of(first, last),
        )

    def word_at(self, frame: int) -> int:
        """The first word that begins at this frame or later."""
        return bisect_left(self.frames, frame, key=lambda own: own[0])


def text_of(result: UnitResult) -> str:
    return " ".join(segment.text for segment in sorted(result.segments, key=lambda segment: segment.start))
