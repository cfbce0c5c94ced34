"""Text as it is compared: for scores, for rewards, and for the agreement of two transcripts."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from num2words import num2words
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist

_NUMBER = re.compile(r"([1-9][0-9]{0,2}(?:\.[0-9]{3})+(?![0-9])|[0-9]+)( ?%)?")
_MOST_DIGITS = 12  # a longer number is a code, which nobody reads out as one
_SHORTEST_KEYWORD = 4
_EMPTY_WORDS = frozenset(
    "algo algunas algunos ambos ante aqui bajo cada como contra cual cuando desde donde durante ella ellas ellos "
    "entre esta estan estas este esto estos foto hacia hasta imagen mientras mismo muestra otra otras otro otros "
    "para parece pero porque puede sobre tambien tiene tienen toda todas todo todos tras unas unos video also "
    "appears been from have image into near next onto other over photo picture shows some that their there these "
    "they this under were where which while with".split()
)


def normalize(texts: Sequence[str] | pa.Array | pa.ChunkedArray) -> list[str]:
    """Lower case, numbers in Spanish words, no accents but the tilde of ñ, and a space for any punctuation."""
    column = texts if isinstance(texts, pa.Array | pa.ChunkedArray) else pa.array(texts, pa.large_string())
    column = column.fill_null("")
    if pc.any(has_digits := pc.match_substring_regex(column, "[0-9]")).as_py():
        pairs = zip(column.to_pylist(), has_digits.to_pylist(), strict=True)
        column = pa.array([_NUMBER.sub(_spell, text) if has else text for text, has in pairs], pa.large_string())
    column = pc.replace_substring(pc.utf8_normalize(pc.utf8_lower(column), "NFD"), "n\u0303", "ñ")
    column = pc.replace_substring_regex(column, r"[\x{300}-\x{36f}'’]+", "")
    column = pc.replace_substring_regex(column, r" *[^\pL\pN\pM ][^\pL\pN\pM]*|  +", " ")
    return list(pc.utf8_trim(column, " ").to_pylist())


def _spell(number: re.Match[str]) -> str:
    return f" {_in_words(number[1].replace('.', ''))} {'por ciento ' if number[2] else ''}"


@lru_cache(2**14)
def _in_words(digits: str) -> str:
    return digits if len(digits) > _MOST_DIGITS else str(num2words(int(digits), lang="es"))


def edits(truths: Sequence[str], texts: Sequence[str]) -> np.ndarray:
    """[4, texts]: the wrong words, the true words, the wrong characters and the true characters. All are normalized."""
    sides = [[text.split() for text in side] for side in (truths, texts)], [truths, texts]
    pairs = ((cpdist(*pair, scorer=Levenshtein.distance, workers=-1), list(map(len, pair[0]))) for pair in sides)
    return np.array([row for pair in pairs for row in pair])


def keywords(normalized: str) -> set[str]:
    return {word for word in normalized.split() if len(word) >= _SHORTEST_KEYWORD} - _EMPTY_WORDS


def keyword_overlap(caption: str, references: Iterable[str]) -> float:
    """The F1 score of a caption's keywords against those of the nearest reference. All are normalized."""
    ours = keywords(caption)
    return max(
        (2 * len(ours & theirs) / (len(ours) + len(theirs) or 1) for theirs in map(keywords, references)), default=0
    )


def align_transcripts(texts: Sequence[str], other: str) -> list[tuple[str, float]]:
    """Cuts another transcript of the same sound where `texts` are cut. Gives each piece, and how well it agrees."""
    written = other.split()
    normalized = [text.split() for text in normalize([*texts, *written])]
    ours, theirs = normalized[: len(texts)], normalized[len(texts) :]
    our_texts = [number for number, words in enumerate(ours) for _ in words] or [0]
    their_words = [number for number, words in enumerate(theirs) for _ in words]
    owners: dict[int, int] = {}  # of each written word
    for step in Levenshtein.opcodes(*([w for ws in side for w in ws] for side in (ours, theirs))):
        for offset, word in enumerate(their_words[step.dest_start : step.dest_end]):
            owners.setdefault(word, our_texts[max(0, min(step.src_start + offset, step.src_end - 1))])
    pieces: list[list[int]] = [[] for _ in texts]
    owner = 0
    for word in range(len(written)):
        pieces[owner := owners.get(word, owner)].append(word)  # bare punctuation follows the word before it
    return [
        (
            " ".join(written[word] for word in piece),
            Levenshtein.normalized_similarity(words, [each for word in piece for each in theirs[word]]),
        )
        for words, piece in zip(ours, pieces, strict=True)
    ]
