"""Parakeet's decoder, a token-and-duration transducer: each step gives a token or a blank, and the frames to skip."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import torch
from torch import Tensor

from tinyomni.model.nn.linear import Linear, Module
from tinyomni.model.nn.placement import Placement, send


@dataclass
class Hypothesis:
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    spans: list[tuple[int, int]] = field(default_factory=list)  # each token's first frame, and the one after its last
    states: list[Tensor] = field(default_factory=list)  # the predictor's before each token, if they were asked for
    has_looped: bool = False
    is_broken: bool = False  # by numbers that are not finite

    def drop_loop(self, length: int) -> bool:
        """Removes the last tokens if so many were written at one frame, as happens where a word is cut off."""
        if len(self.spans) < length or self.spans[-length][0] != self.spans[-1][0]:
            return False
        del self.tokens[-length:], self.logprobs[-length:], self.spans[-length:], self.states[-length:]
        self.has_looped = True
        return True


class Transducer:
    """Always in float32: it is a small part of the work."""

    def __init__(self, model: Module, on: Placement) -> None:
        on, config, lstm = replace(on, dtype=torch.float32, int8=False), model.config, model.decoder.lstm
        self.blank, self.vocabulary, self.durations = config.blank_token_id, config.vocab_size, list(config.durations)
        self.most_at_a_frame = config.max_symbols_per_step
        self.embedding = on.put(model.decoder.embedding.weight)
        self.layers = [
            Linear(torch.cat([from_input, from_state], 1), input_bias + state_bias, on)
            for from_input, from_state, input_bias, state_bias in lstm.all_weights
        ]
        self.from_encoder = Linear.take(model.encoder_projector, on=on)
        self.from_state = Linear.take(model.decoder.decoder_projector, on=on)
        self.head = Linear.take(model.joint.head, on=on)

    def start(self, count: int) -> Tensor:
        """The predictor's state [rows, layers × 2 + 1, width]: hidden and cell for each layer, then its output."""
        state = self.embedding.new_zeros(count, 2 * len(self.layers) + 1, self.embedding.shape[1])
        return self.advance(state, [self.blank] * count)

    def advance(self, state: Tensor, tokens: Sequence[int]) -> Tensor:
        x, parts = self.embedding[send(tokens, state.device)], []
        for depth, layer in enumerate(self.layers):
            write, forget, new, read = layer(torch.cat([x, state[:, 2 * depth]], 1)).chunk(4, 1)
            cell = forget.sigmoid() * state[:, 2 * depth + 1] + write.sigmoid() * new.tanh()
            x = read.sigmoid() * cell.tanh()
            parts += [x, cell]
        return torch.stack([*parts, self.from_state(x)], 1)

    def logits(self, frames: Tensor, predicted: Tensor) -> tuple[Tensor, Tensor]:
        """Of the tokens, and of the durations."""
        logits = self.head((frames + predicted).relu_())
        return logits[:, : self.vocabulary], logits[:, self.vocabulary :]

    def decode(self, windows: Sequence[Tensor], keeps_states: bool = False) -> list[Hypothesis]:
        """Greedily, all windows in step. They have been through `from_encoder`."""
        frames, state, device = torch.cat(list(windows)), self.start(len(windows)), self.embedding.device
        firsts = [0, *accumulate(map(len, windows))]
        found, places, live = [Hypothesis() for _ in windows], [0] * len(windows), list(range(len(windows)))
        while live := [row for row in live if places[row] < len(windows[row])]:
            rows, now = send([live, [firsts[row] + places[row] for row in live]], device)
            token_logits, duration_logits = self.logits(frames[now], state[rows, -1])
            logprobs, tokens = token_logits.log_softmax(-1).max(-1)
            choices = torch.stack([tokens, duration_logits.argmax(-1), logprobs], 1).tolist()  # the step's one wait
            writing, written = [], []
            for row, (token, duration, logprob) in zip(live, choices, strict=True):
                own, start, skip = found[row], places[row], self.durations[int(duration)]
                if not math.isfinite(logprob):
                    own.is_broken, places[row] = True, len(windows[row])
                    continue
                if token == self.blank:
                    places[row] += max(1, skip)
                    continue
                writing.append(row)
                written.append(int(token))
                places[row] += skip
                own.tokens.append(int(token))
                own.logprobs.append(logprob)
                own.states += [state[row].clone()] if keeps_states else []
                own.spans.append((start, start + max(1, skip)))
                places[row] += own.drop_loop(self.most_at_a_frame)
            if writing:
                rows = send(writing, device)
                state[rows] = self.advance(state[rows], written)
        return found
