"""What the model is asked, and what it answers. Plain data that travels between processes."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

HeadName = Literal["fused", "whisper", "parakeet"]
Features = Literal["whisper", "parakeet"]  # the kinds of mel

SAMPLE_RATE = 16_000
MEL_FRAMES = 3000  # Whisper's encoder always hears 30 s


@dataclass(frozen=True, eq=False)
class Speech:
    # float32 [bins, frames]. For Whisper, the last column repeats up to MEL_FRAMES, so padding is not shipped.
    mel: np.ndarray
    is_reused: bool = False  # several requests hear it, so its features are kept for as long as it lives


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: np.ndarray  # uint8 [height, width, 3], at a size the backbone takes


@dataclass(frozen=True, eq=False)
class Clip:
    frames: np.ndarray  # uint8 [count, height, width, 3]
    times: tuple[float, ...]  # seconds on the player's clock


Media = Speech | Picture | Clip


class Spelling(NamedTuple):
    """A glossary's term, as another reading of some words."""

    first: int
    last: int  # the word after them
    term: str
    text: str  # the term, with their space and punctuation
    log_odds: float  # of the term against those words, before the sound is weighed


@dataclass(frozen=True, eq=False)
class Request:
    parts: tuple[Media | str, ...]  # in prompt order
    max_tokens: int
    language: str | None = None  # what Whisper must write; None for the one that it finds likeliest
    exact_length: bool = False  # produce max_tokens whatever they are: for timing and comparing
    # "fused" is the backbone, which also writes captions. With max_tokens 0, Whisper only names the language.
    head: HeadName = "fused"
    align: tuple[str, ...] = ()  # words that Whisper is to find in the sound, instead of transcribing it
    terms: tuple[str, ...] = ()  # names that Whisper is to expect
    spellings: Callable[[str], list[Spelling]] | None = None  # gives other readings of its text, for Parakeet to weigh
    min_tokens: int = 0  # before which it may not stop
    no_repeats: bool = False  # forbid any run of tokens that has occurred already

    @property
    def is_transcription(self) -> bool:
        return {type(part) for part in self.parts} - {str} == {Speech}


@dataclass(frozen=True, eq=False)
class Alignment:
    scores: np.ndarray  # [tokens + 1, frames of 20 ms]: how well each fits. The last row is what follows the text.
    first_rows: list[int]  # of each word


@dataclass(frozen=True)
class Result:
    text: str = ""
    tokens: tuple[int, ...] = ()
    confidence: float | None = None  # geometric mean of the chosen tokens' probabilities
    flags: tuple[str, ...] = ()
    language: str | None = None
    error: str | None = None
    logprobs: tuple[tuple[int, float], ...] = ()  # each token's, after its last byte's offset in the text
    no_speech: float = 0.0
    languages: tuple[tuple[str, float], ...] = ()  # the likeliest by the sound alone, with their probabilities
    token_frames: tuple[tuple[int, int], ...] = ()  # where the head knows them: each token's first and next, of 20 ms
    alignment: Alignment | None = None


# Asks the model one thing after another, and returns what it concludes.
type Task[Outcome] = Generator[Request, Result, Outcome]
