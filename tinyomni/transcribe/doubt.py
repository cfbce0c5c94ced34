"""Finds the stretches of Parakeet's draft that cannot be trusted."""

from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np

from tinyomni.records.window import FRAME_S, SURE_VOICE, runs
from tinyomni.text.lexicon import count_english, count_odd
from tinyomni.transcribe.draft import Draft
from tinyomni.transcribe.evidence import is_mostly_voice, lacks_voice
from tinyomni.transcribe.segments import sentence_spans
from tinyomni.transcribe.timing import utterances

_CONFIDENT, _VERY_CONFIDENT = 0.67, 0.83
_FEW_WORDS = 20  # too few to show that no other language was put into Spanish words
_A_SENTENCE = 5
_ODD_SHARE, _ODD_SHARE_OF_A_WINDOW, _FEWEST_ODD = 0.2, 0.1, 2
_UNWRITTEN_S = 1.2  # of voice with no word on it: longer than a hesitation
_SHORTEST_STRETCH = round(4 / FRAME_S)  # less tells Whisper too little


def is_unreliable(draft: Draft, language: str | None) -> bool:
    """Whether its words may be wrong, if this is the language."""
    if not draft.words:
        return has_unwritten_voice(draft)
    odd, words = count_odd(draft.text, language)
    is_odd = odd >= max(_FEWEST_ODD, _ODD_SHARE * words)
    is_unsure = (draft.confidence or 0) < _CONFIDENT
    return is_odd or is_unsure or lacks_voice(draft.window) or may_have_drifted(draft, language)


def may_have_drifted(draft: Draft, language: str | None) -> bool:
    """Parakeet's own two faults: it slips into English, or it skips speech."""
    return has_unwritten_voice(draft) or count_english(draft.text, language) > 0


def may_be_another_language(draft: Draft, language: str) -> bool:
    """Parakeet writes Catalan as Spanish. In a long window that leaves odd words, but a short one may have none."""
    odd, words = count_odd(draft.text, language)
    if 0 < len(draft.words) < _FEW_WORDS:
        is_unsure = odd > 0 or (draft.confidence or 0) < _VERY_CONFIDENT
        return is_unsure and not may_have_drifted(draft, language)  # drift is doubted anyway, after a retry
    return odd >= max(_FEWEST_ODD, _ODD_SHARE_OF_A_WINDOW * words) and 4 * count_english(draft.text, language) < odd


def is_clear_sentence(draft: Draft, language: str | None) -> bool:
    """Music gives Parakeet no such text, so it is speech that the detector has missed."""
    odd, words = count_odd(draft.text, language)
    return words >= _A_SENTENCE and not odd and (draft.confidence or 0) >= _VERY_CONFIDENT


def has_unwritten_voice(draft: Draft) -> bool:
    if not draft.words and is_mostly_voice(draft.window):
        return True
    is_free = np.ones(len(draft.window), bool)
    for own in draft.frames:
        is_free[own] = False
    voiced = draft.window.voice >= SURE_VOICE
    return any(voiced[start:end].sum() * FRAME_S >= _UNWRITTEN_S for start, end in runs(is_free))


def skipped_utterances(draft: Draft) -> list[tuple[int, int]]:
    """Those between clear pauses on which no word fell. Most are hesitations."""
    if not draft.words:
        return []
    taken = np.concatenate(draft.frames)
    return [(start, end) for start, end in utterances(draft.window) if not ((start <= taken) & (taken < end)).any()]


def stretches(draft: Draft, language: str) -> Iterator[tuple[Draft, bool]]:
    """The draft cut between sentences, each part with whether it is unreliable."""
    spans = pairwise(_cuts(draft))
    for is_doubtful, alike in groupby(spans, lambda span: is_unreliable(draft.part(*span), language)):
        run = list(alike)
        yield draft.part(run[0][0], run[-1][1]), is_doubtful


def _cuts(draft: Draft) -> list[int]:
    window, cuts = draft.window, [0]
    for first, _ in sentence_spans(draft)[1:]:
        cut = window.pause_between(int(draft.frames[first - 1][-1]) + 1, int(draft.frames[first][0]))
        if min(cut - cuts[-1], len(window) - cut) >= _SHORTEST_STRETCH:
            cuts.append(cut)
    return [*cuts, len(window)]
