"""The model card names five rewards and their weights. These are our definitions; each is from 0 to 1."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from tinyomni.text.metrics import keyword_overlap, normalize
from tinyomni.text.sentences import ends_sentence
from tinyomni.train.judge import Judge

WEIGHTS = {"hallucination": 0.4, "keyword overlap": 0.2, "conciseness": 0.2, "Spanish": 0.1, "format": 0.1}
_FEWEST_WORDS, _MOST_WORDS = 30, 80  # the card's target
_SPANISH = frozenset(
    "el la los las un una unos unas de del al en con por para y que es son esta estan hay su sus se".split()
)
_FOREIGN = frozenset(  # English, Portuguese, French, Italian and German
    "the an of in on with and is are this that it to at there um uma com em do na ao des et est dans avec du il che "
    "della der die und ein eine mit ist".split()
)
_LINKING_SHARE = 0.2  # of a Spanish caption's words; about 0.45 is usual
_MARKUP = re.compile(r"[<>{}\[\]*#`|\n\ufffd]")


@dataclass(frozen=True)
class Attempt:
    caption: str
    has_ended: bool  # by itself, and not at the token limit
    references: tuple[str, ...]


class Rewards:
    def __init__(self, judge: Judge | None) -> None:
        self.judge = judge
        weights = {name: weight for name, weight in WEIGHTS.items() if judge or name != "hallucination"}
        self.weights = {name: weight / sum(weights.values()) for name, weight in weights.items()}

    def parts(self, attempts: Sequence[Attempt]) -> list[dict[str, float]]:
        scores = list(map(_by_rule, attempts))
        if self.judge is None:
            return scores
        verdicts = self.judge.scores([(attempt.caption, attempt.references) for attempt in attempts])
        return [{"hallucination": verdict} | own for verdict, own in zip(verdicts, scores, strict=True)]

    def total(self, parts: dict[str, float]) -> float:
        return sum(weight * parts[name] for name, weight in self.weights.items())


def _by_rule(attempt: Attempt) -> dict[str, float]:
    caption, *references = normalize([attempt.caption, *attempt.references])
    return {
        "keyword overlap": keyword_overlap(caption, references),
        "conciseness": _conciseness(caption.split()),
        "Spanish": _spanish(caption.split()),
        "format": _format(attempt),
    }


def _conciseness(words: list[str]) -> float:
    triples = list(zip(words, words[1:], words[2:], strict=False))
    fresh = len(set(triples)) / len(triples) if triples else 1
    return fresh * max(0, min(1, len(words) / _FEWEST_WORDS, 2 - len(words) / _MOST_WORDS))


def _spanish(words: list[str]) -> float:
    ours = sum(word in _SPANISH for word in words)
    foreign = sum(word in _FOREIGN or not word.replace("ñ", "n").isascii() for word in words)
    return ours / max(1, ours + foreign, _LINKING_SHARE * len(words))


def _format(attempt: Attempt) -> float:
    if not (text := attempt.caption):
        return 0
    return fmean([text.lstrip('¿¡«"')[:1].isupper(), ends_sentence(text), not _MARKUP.search(text), attempt.has_ended])
