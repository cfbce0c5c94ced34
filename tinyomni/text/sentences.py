"""Splits text into words and sentences."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese: a character is a word
_WORD = re.compile(rf"\s*(?:[^\w\s]+\s+)*(?:[{UNSPACED}][^\w\s]*|[^\s{UNSPACED}]+(?:\s+[?!;:»%]+(?!\S))?)")
_CLOSERS = r"""["'”’»)\]]*$"""
_SENTENCE_END, _CLAUSE_END = re.compile(r"[.!?…。！？؟।]" + _CLOSERS), re.compile(r"[,;:，、；]" + _CLOSERS)  # noqa: RUF001
_ABBREVIATION = re.compile(
    r"\W*(?:[A-ZÑ]|EE|Sra?|Srta|Dra?|Uds?|Lic|Ing|Prof|Gral|Av|Sta|Mrs?|Ms|St|[Nn]úm|[Aa]rt|vs)\."
)


def split_words(text: str) -> list[str]:
    """Each word keeps its punctuation and the space before it, so that joining them gives the text back."""
    return _WORD.findall(text)


def ends_sentence(word: str, following: str = "") -> bool:
    continues = following.lstrip()[:1].islower()
    return bool(_SENTENCE_END.search(word)) and not continues and not _ABBREVIATION.fullmatch(word)


def ends_clause(word: str) -> bool:
    return bool(_CLAUSE_END.search(word))


def sentence_ends(words: Sequence[str]) -> list[int]:
    """The index after each sentence's last word. The last sentence may be unfinished."""
    return [end for end in range(1, len(words) + 1) if end == len(words) or ends_sentence(words[end - 1], words[end])]


def tokens_by_word(text: str, logprobs: Sequence[tuple[int, float]]) -> list[list[int]]:
    """For each word, the tokens that end in it. `logprobs` is as in a Result."""
    ends = list(accumulate(len(word.encode()) for word in split_words(text)))
    found: list[list[int]] = [[] for _ in ends]
    for token, (offset, _) in enumerate(logprobs):
        if offset > 0 and (word := bisect_left(ends, offset)) < len(ends):
            found[word].append(token)
    return found
