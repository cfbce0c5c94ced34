"""A picture or a scene to a caption of whole sentences, each said once."""

from dataclasses import dataclass, replace
from itertools import pairwise

from tinyomni.request import Request, Task
from tinyomni.text.sentences import ends_clause, ends_sentence, sentence_ends, split_words


@dataclass(frozen=True)
class Caption:
    text: str | None = None
    confidence: float | None = None
    flags: tuple[str, ...] = ()
    error: str | None = None


BLANK = Caption("", flags=("blank",))


def caption(request: Request) -> Task[Caption]:
    result = yield request
    if "loop" in result.flags and not any(map(ends_sentence, split_words(result.text))):
        result = yield replace(request, no_repeats=True)
    if result.error:
        return Caption(flags=("model_error",), error=result.error)
    return Caption(_tidy(split_words(result.text), was_cut=bool(result.flags)), result.confidence, result.flags)


def _tidy(words: list[str], was_cut: bool) -> str:
    sentences = [words[start:end] for start, end in pairwise([0, *sentence_ends(words)])]
    if was_cut and words and not ends_sentence(words[-1]):
        if len(sentences) > 1:
            sentences.pop()
        elif clauses := [end for end, word in enumerate(words, 1) if ends_clause(word)]:
            return "".join(words[: clauses[-1]])[:-1] + "."
    return " ".join(dict.fromkeys("".join(sentence).strip() for sentence in sentences))
