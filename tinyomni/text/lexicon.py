"""Tells the words of one language from those of others, by how often each is written."""

import math
import re
from functools import cache

_WORD = re.compile(r"[^\W\d_]+(?:['’·][^\W\d_]+)*")
_RARE_ZIPF = 2.0  # once in ten million words
_EVERYDAY_ZIPF = 4.5
_FOREIGN_ZIPF_GAP = 1.0  # ten times as common in another language
# What a head drifts into, and what it takes for Spanish. There are no lists of Galician or Basque.
_RIVALS = ("en", "es", "ca", "pt", "it", "fr")
# Their words would need a tokenizer, or have marks that the pattern above cuts at.
_UNSPLIT = ("ar", "bn", "fa", "he", "hi", "ja", "ko", "ta", "ur", "zh")
_LIST_NAMES = {"hr": "sh", "bs": "sh", "no": "nb", "tl": "fil"}


@cache
def has_lexicon(language: str) -> bool:
    import wordfreq

    return _LIST_NAMES.get(language, language) in wordfreq.available_languages() and language not in _UNSPLIT


def zipf(word: str, language: str, size: str = "best") -> float:
    """The logarithm of how often it occurs in a billion words; 0 for an unknown word."""
    frequency = _frequencies(language, size).get(word.casefold().replace("’", "'"))
    return math.log10(frequency) + 9 if frequency else 0.0


def common_words(text: str) -> list[str]:
    """Those that say something about the language: no numbers, and no names."""
    found = []
    for match in _WORD.finditer(text):
        before = text[: match.start()].rstrip(' ¿¡"«(-')
        opens_sentence = not before or before[-1] in ".!?…"
        if match[0].islower() or (opens_sentence and match[0].capitalize() == match[0]):
            found.append(match[0])
    return found


def count_odd(text: str, language: str | None) -> tuple[int, int]:
    """The words that the language hardly has or that are far commoner in another, and all the words."""
    words = common_words(text)
    if language is None or not has_lexicon(language):
        return 0, len(words)
    return sum(_is_foreign(word, language) or _zipf_of_parts(word, language) < _RARE_ZIPF for word in words), len(words)


def odd_share(text: str, language: str | None) -> float:
    odd, words = count_odd(text, language)
    return odd / (words or 1)


def foreign_share(text: str, language: str | None) -> float:
    """Of the words, those that are far commoner in another language. A rare word of its own is not one."""
    words = common_words(text)
    if not words or language is None or not has_lexicon(language):
        return 0.0
    return sum(_is_foreign(word, language) for word in words) / len(words)


def count_english(text: str, language: str | None) -> int:
    """The everyday English words, which no one borrows."""
    if language is None or language == "en" or not has_lexicon(language):
        return 0
    pairs = ((zipf(word, "en", "small"), zipf(word, language)) for word in common_words(text))
    return sum(english >= _EVERYDAY_ZIPF and english > own + _FOREIGN_ZIPF_GAP for english, own in pairs)


def _is_foreign(word: str, language: str) -> bool:
    own = _zipf_of_parts(word, language)
    return any(zipf(word, rival, "small") > own + _FOREIGN_ZIPF_GAP for rival in _RIVALS if rival != language)


def _zipf_of_parts(word: str, language: str) -> float:
    """The lists hold an elided article, as in l'aigua, apart from its noun."""
    if language in ("ca", "fr", "it"):
        return min(zipf(part, language) for part in re.split("['’]", word))
    return zipf(word, language)


@cache
def _frequencies(language: str, size: str) -> dict[str, float]:
    import wordfreq  # slow to import, and only a model actor needs it

    return wordfreq.get_frequency_dict(_LIST_NAMES.get(language, language), size)
