"""Parakeet as a speech head: it writes a window's tokens with their times, and cannot name the language."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import accumulate
from statistics import fmean

import torch
from torch import Tensor
from transformers import AutoTokenizer, ParakeetForTDT

from tinyomni.model.hub.checkpoint import Checkpoint
from tinyomni.model.hub.defaults import Precision
from tinyomni.model.loading import load_pretrained
from tinyomni.model.nn.placement import Placement, release_memory, send
from tinyomni.model.speech.conformer import Conformer
from tinyomni.model.speech.rescoring import rescore
from tinyomni.model.speech.transducer import Hypothesis, Transducer
from tinyomni.records.request import Request, Result, Speech, Spelling
from tinyomni.text.sentences import tokens_by_word

_SPACE, _CONTROL = "▁", re.compile(r"<.+>")
# It is surer of itself than Whisper. With its log-probabilities so scaled, equal confidences go with about equal WER.
_CONFIDENCE_POWER = 2.5
_MEL_FRAMES_A_FRAME = 2  # of a window's 20 ms


def parakeet_placement(precision: Precision) -> Placement:
    """Its WER in int8 is as good, so `auto` takes that where the CPU has instructions for it."""
    on = Placement.best(precision)
    if on.int8 or (precision == "auto" and on.device.type == "cpu" and torch.cpu._is_vnni_supported()):
        return Placement(on.device, torch.float32, int8=True)  # the type that the int8 kernels work in
    return on


class Parakeet:
    def __init__(self, checkpoint: Checkpoint, on: Placement) -> None:
        model = load_pretrained(ParakeetForTDT, checkpoint, torch.float32)
        self.on, self.encoder, self.transducer = on, Conformer(model.encoder, on), Transducer(model, on)
        self.tokenizer = AutoTokenizer.from_pretrained(checkpoint.folder())
        names = self.tokenizer.convert_ids_to_tokens(list(range(self.transducer.blank)))
        self.pieces = ["" if _CONTROL.fullmatch(name) else name.replace(_SPACE, " ") for name in names]
        del model
        release_memory()

    def encode(self, windows: Sequence[Speech]) -> list[Tensor]:
        frames = self.encoder([send(window.mel.T, self.on.device) for window in windows])
        return list(self.transducer.from_encoder(torch.cat(frames).float()).split(list(map(len, frames))))

    def transcribe(self, requests: Sequence[Request], windows: Sequence[Tensor]) -> list[Result]:
        found = self.transducer.decode(windows, keeps_states=any(request.spellings for request in requests))
        for request, frames, own in zip(requests, windows, found, strict=True):
            if request.spellings and own.tokens and not own.is_broken:
                self._respell(own, frames, request.spellings)
        return list(map(self._read, found))

    def _respell(self, found: Hypothesis, frames: Tensor, spellings: Callable[[str], list[Spelling]]) -> None:
        """A term takes the place of words that sound like it, if the sound supports it nearly as well."""
        result = self._read(found)
        by_word, wins = tokens_by_word(result.text, result.logprobs), []
        for spelling in spellings(result.text):
            own = [token for word in by_word[spelling.first : spelling.last] for token in word]
            tokens = self.tokenizer.encode(spelling.text.strip(), add_special_tokens=False)
            if not own or not all(self.pieces[token] for token in tokens):  # it has letters that Parakeet lacks
                continue
            doubt = -math.expm1(sum(found.logprobs[token] for token in own))
            if doubt < math.exp(-spelling.log_odds):  # no other reading can have more than what is left over
                continue
            gain, reading = rescore(self.transducer, frames, found, own[0], own[-1] + 1, tokens)
            if (margin := gain + spelling.log_odds) > 0:
                wins.append((margin, own[0], own[-1] + 1, reading))
        chosen: list[tuple[int, int, Hypothesis]] = []
        for _, first, last, reading in sorted(wins, key=lambda win: -win[0]):
            if not any(start < last and first < end for start, end, _ in chosen):
                chosen.append((first, last, reading))
        for first, last, reading in sorted(chosen, key=lambda win: -win[0]):
            # The predictor finds any rare name unlikely, so the term keeps the confidence of what it replaces.
            found.logprobs[first:last] = [fmean(found.logprobs[first:last])] * len(reading.tokens)
            found.tokens[first:last], found.spans[first:last] = reading.tokens, reading.spans

    def _read(self, found: Hypothesis) -> Result:
        if found.is_broken:
            return Result(error="the model computed non-finite numbers")
        pieces = [self.pieces[token] for token in found.tokens]
        text = "".join(pieces)
        _, *ends = accumulate((len(piece.encode()) for piece in pieces), initial=len(text.lstrip()) - len(text))
        logprobs = [_CONFIDENCE_POWER * logprob for logprob in found.logprobs]
        scale = self.encoder.stride // _MEL_FRAMES_A_FRAME
        return Result(
            text.strip(),
            tuple(found.tokens),
            math.exp(fmean(logprobs)) if found.tokens else None,
            ("loop",) if found.has_looped else (),
            logprobs=tuple(zip(ends, logprobs, strict=True)),
            token_frames=tuple((scale * start, scale * end) for start, end in found.spans),
        )
