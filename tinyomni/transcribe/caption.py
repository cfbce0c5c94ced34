"""A picture or a scene to a caption of whole sentences, each said once."""

from dataclasses import replace
from itertools import pairwise

from tinyomni.records.request import Request, Task
from tinyomni.records.result import Segment, UnitResult
from tinyomni.text.sentences import ends_clause, ends_sentence, sentence_ends, split_words

BLANK = UnitResult((Segment(0, 0, "", flags=("blank",)),))


def caption(request: Request) -> Task[UnitResult]:
    result = yield request
    if "loop" in result.flags and not any(map(ends_sentence, split_words(result.text))):
        result = yield replace(request, no_repeats=True)
    if result.error:
        return UnitResult(error=result.error)
    text = _tidy(split_words(result.text), was_cut=bool(result.flags))
    return UnitResult((Segment(0, 0, text, confidence=result.confidence, flags=result.flags),))


def _tidy(words: list[str], was_cut: bool) -> str:
    sentences = [words[start:end] for start, end in pairwise([0, *sentence_ends(words)])]
    if was_cut and words and not ends_sentence(words[-1]):
        if len(sentences) > 1:
            sentences.pop()
        elif clauses := [end for end, word in enumerate(words, 1) if ends_clause(word)]:
            return "".join(words[: clauses[-1]])[:-1] + "."
    return " ".join(dict.fromkeys("".join(sentence).strip() for sentence in sentences))
