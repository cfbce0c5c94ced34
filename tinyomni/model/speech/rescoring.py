"""Weighs another reading of a few tokens against the sound, by the best path through the transducer's lattice."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tinyomni.model.speech.transducer import Hypothesis, Transducer

_FOLLOWING = 1  # tokens after the reading that are weighed with it


def rescore(
    transducer: Transducer, frames: Tensor, found: Hypothesis, first: int, last: int, tokens: Sequence[int]
) -> tuple[float, Hypothesis]:
    """The log-probability that `tokens` gain over those from first to last, and them with their frames."""
    before, after = max(0, first - 1), min(len(found.tokens), last + _FOLLOWING)
    start = found.spans[before][0] if first else max(0, found.spans[0][0] - max(transducer.durations))
    end = min(len(frames), found.spans[after - 1][1] + 1)
    lead, tail = found.tokens[before:first], found.tokens[last:after]
    state, frames = found.states[before][None], frames[start:end]
    usual, _ = _best_path(transducer, frames, state, found.tokens[before:after])
    score, path = _best_path(transducer, frames, state, [*lead, *tokens, *tail])
    own = path[len(lead) : len(lead) + len(tokens)]
    spans = [(start + at, start + at + max(1, skip)) for at, skip in own]
    return score - usual, Hypothesis(list(tokens), spans=spans)


def _best_path(
    transducer: Transducer, frames: Tensor, state: Tensor, tokens: list[int]
) -> tuple[float, list[tuple[int, int]]]:
    """Its score, and each token's frame and duration. It passes every frame."""
    predicted = [state[0, -1]]
    for token in tokens:
        state = transducer.advance(state, [token])
        predicted.append(state[0, -1])
    count, rows = len(frames), len(predicted)
    token_logits, duration_logits = transducer.logits(
        frames.repeat(rows, 1), torch.stack(predicted).repeat_interleave(count, 0)
    )
    logprobs = token_logits.log_softmax(-1).unflatten(0, (rows, count))
    blanks = logprobs[..., transducer.blank].tolist()
    writes = logprobs[range(len(tokens)), :, tokens].tolist()
    skips = duration_logits.log_softmax(-1).unflatten(0, (rows, count)).tolist()

    best = [[-np.inf] * (count + 1) for _ in range(rows)]  # by tokens written and frames passed
    came_from: dict[tuple[int, int], tuple[int, int]] = {}
    best[0][0] = 0.0
    for row, at in np.ndindex(rows, count):
        for skip, skip_logprob in zip(transducer.durations, skips[row][at], strict=True):
            moves = [(row, blanks[row][at])] if skip else []
            moves += [(row + 1, writes[row][at])] if row < len(tokens) else []
            for to_row, logprob in moves:
                to, score = min(count, at + skip), best[row][at] + skip_logprob + logprob
                if score > best[to_row][to]:
                    best[to_row][to], came_from[to_row, to] = score, (row, at)

    path, here = [], (rows - 1, count)
    while here in came_from:
        row, at = came_from[here]
        if row < here[0]:
            path.append((at, here[1] - at))
        here = row, at
    return best[-1][-1], path[::-1]
