"""What the model is asked, and what it answers. Plain data that travels between processes."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

SAMPLE_RATE = 16_000
MEL_FRAMES = 3000  # Whisper's encoder always hears 30 s


@dataclass(frozen=True, eq=False)
class Speech:
    # float32 [bins, frames]. The last column repeats up to MEL_FRAMES, so padding is not shipped.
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


@dataclass(frozen=True, eq=False)
class Request:
    parts: tuple[Media | str, ...]  # in prompt order
    max_tokens: int
    language: str | None = None  # what Whisper's head should expect
    exact_length: bool = False  # produce max_tokens whatever they are: for timing and comparing
    for_whisper: bool = False  # with max_tokens 0, it gives only the language and the no-speech probability
    align: tuple[str, ...] = ()  # words that Whisper is to find in the sound, instead of transcribing it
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
    rival_language: float = 0.0  # the probability of the likeliest language that is not akin to the chosen one
    alignment: Alignment | None = None
    second_opinion: str | None = None  # what Whisper's head made of the same sound


# Asks the model one thing after another, and returns what it concludes.
type Task[Outcome] = Generator[Request, Result, Outcome]
