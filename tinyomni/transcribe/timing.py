"""Places a window's words on its frames, from the head's own times or Whisper's alignment, and the pauses."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tinyomni.records.request import Alignment, Result
from tinyomni.records.window import FAINT_VOICE, SURE_VOICE, Window, joins, runs
from tinyomni.text.sentences import sentence_ends, tokens_by_word

_CLEAR_PAUSE_S, _UTTERANCE_FRAMES = 0.4, 20
_PAUSE_FRAMES, _MARGIN_FRAMES, _BLIP_FRAMES = 12, 2, 10
_FASTEST_CHARACTERS_A_FRAME = 0.6  # 30 a second: more than this, and the detector has missed some of the voice


def place_words(window: Window, words: Sequence[str], alignment: Alignment | None) -> list[np.ndarray]:
    """Each word's frames. Without an alignment, words share the voice by their lengths."""
    frames = _spoken_frames(window, sum(map(len, words)))
    if alignment is not None and len(alignment.scores) <= len(frames):
        bounds = np.append(_best_path(alignment.scores[:, frames])[alignment.first_rows], len(frames))
        fits = list(alignment.scores[alignment.first_rows])
    else:
        lengths = np.cumsum([0, *map(len, words)])
        bounds = lengths * len(frames) // lengths[-1]
        fits = [window.voice] * len(words)
    shares = (frames[start : max(end, start + 1)] for start, end in pairwise(bounds))
    openers = {start for start in (0, *sentence_ends(words)[:-1]) if words[start][-1].isalnum()}
    return [_main_part(window, share, fits[index], index in openers) for index, share in enumerate(shares)]


def place_by_tokens(window: Window, result: Result) -> list[np.ndarray]:
    """Each word's frames, from a head that times its own tokens."""
    text, offsets = result.text.encode(), [0, *(max(0, offset) for offset, _ in result.logprobs)]
    spans: list[tuple[int, int]] = []
    for tokens in tokens_by_word(result.text, result.logprobs):
        # Punctuation is written long after its word has ended.
        spoken = [t for t in tokens if any(map(str.isalnum, text[offsets[t] : offsets[t + 1]].decode(errors="ignore")))]
        own = [result.token_frames[token] for token in spoken or tokens] or [(0, 0)]
        start = max(own[0][0], spans[-1][0] + 1 if spans else 0)
        spans.append((min(start, len(window) - 1), own[-1][1]))
    limits = [*(start for start, _ in spans[1:]), len(window)]
    shares = (
        np.arange(start, max(start + 1, min(end, limit))) for (start, end), limit in zip(spans, limits, strict=False)
    )
    return [_main_part(window, share, window.voice, leads_on=False) for share in shares]


def _spoken_frames(window: Window, characters: int) -> np.ndarray:
    """All but the pauses, which attention would hand to the word before or after."""
    spoken, voiced = np.ones(len(window), bool), window.voice >= FAINT_VOICE
    for start, end in runs(voiced):
        voiced[start:end] = end - start > _BLIP_FRAMES or window.voice[start:end].max() >= SURE_VOICE
    for start, end in runs(~voiced):
        if end - start >= _PAUSE_FRAMES:
            spoken[start and start + _MARGIN_FRAMES : end if end == len(window) else end - _MARGIN_FRAMES] = False
    is_credible = window.voice_s and characters <= _FASTEST_CHARACTERS_A_FRAME * spoken.sum()
    return np.flatnonzero(spoken) if is_credible else np.arange(len(window))


def _best_path(scores: np.ndarray) -> np.ndarray:
    """Each row's first column, on the best path that gives every row a column or more. The last row may go without."""
    totals = np.cumsum(np.pad(scores, ((0, 0), (1, 0))), 1, np.float64)
    reached = np.full(totals.shape[1], -np.inf)  # the best score of the rows so far, by the columns that they take
    reached[0] = 0
    entries = []
    for total in totals:
        entries.append(reached - total)
        reached = total + np.append(-np.inf, np.maximum.accumulate(entries[-1])[:-1])
    starts, end = [], len(reached)
    for entry in reversed(entries):
        starts.append(end := int(entry[:end].argmax()))
    return np.array(starts[::-1])


def _main_part(window: Window, frames: np.ndarray, fit: np.ndarray, leads_on: bool) -> np.ndarray:
    """A word does not span a pause. What lies on its other side is a breath, a click or speech that was left out."""
    parts = np.split(frames, joins(window.times[frames]))
    return parts[-1] if leads_on and len(parts[-1]) > _BLIP_FRAMES else max(parts, key=lambda p: fit[p].clip(0).sum())


def utterances(window: Window, taken: Sequence[np.ndarray] = ()) -> list[tuple[int, int]]:
    """Each stretch of voice between clear pauses, outside the frames taken, with some of those pauses."""
    free = np.ones(len(window), bool)
    for own in taken:
        free[own] = False
    spoken, found = _spoken_frames(window, 0), []
    for start, end in runs(free):
        inside = spoken[(start <= spoken) & (spoken < end)]
        for part in np.split(inside, np.flatnonzero(np.diff(window.times[inside]) > _CLEAR_PAUSE_S) + 1):
            if window.voice[part].sum() >= _UTTERANCE_FRAMES:
                found.append((max(start, part[0] - _PAUSE_FRAMES), min(end, part[-1] + _PAUSE_FRAMES)))
    return found
