"""Records what the engine computes, through its ordinary path."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from tinyomni.check.reference import Trace
from tinyomni.check.samples import Sample
from tinyomni.engine.engine import Engine
from tinyomni.engine.limits import Limits
from tinyomni.errors import JobError
from tinyomni.media.audio.mel import log_mel
from tinyomni.model.head import Head, Prompt
from tinyomni.model.hub.choice import ModelChoice
from tinyomni.records.request import Picture, Request, Result, Speech


def to_request(sample: Sample, choice: ModelChoice, picture: Picture | None, steps: int) -> Request:
    speech = None if sample.sound is None else Speech(log_mel(sample.sound, choice.whisper.settings()["num_mel_bins"]))
    parts = (picture, sample.clip, speech, sample.text)
    return Request(tuple(part for part in parts if part is not None), steps, exact_length=True)


def trace(
    head: Head,
    requests: Sequence[Request],
    follow: Mapping[Request, list[int]] | None = None,
    limits: Limits | None = None,
) -> list[Trace]:
    """Runs the requests together. Made to follow given tokens, two runs stay comparable after a near tie."""
    recorder = _Recorder(head, follow or {})
    for result in Engine(recorder, limits).run(requests):
        if result.error:
            raise JobError(f"The engine failed on a sample: {result.error}.")
    logits = [torch.stack([row for _, row in sorted(recorder.logits[request].items())]) for request in requests]
    return [
        Trace(recorder.ids[request], rows.argmax(-1).tolist(), rows)
        for request, rows in zip(requests, logits, strict=True)
    ]


class _Recorder(Head):
    def __init__(self, head: Head, follow: Mapping[Request, list[int]]) -> None:
        self.head, self.follow = head, follow
        self.decoder, self.stop_tokens = head.decoder, head.stop_tokens
        self.ids: dict[Request, list[int]] = {}
        self.logits: dict[Request, dict[int, Tensor]] = defaultdict(dict)

    def encode(self, requests: Sequence[Request]) -> list[Prompt]:
        prompts = self.head.encode(requests)
        self.ids |= {request: prompt.ids for request, prompt in zip(requests, prompts, strict=True)}
        return prompts

    def choose(self, logits: Tensor, requests: Sequence[Request], steps: list[int]) -> tuple[Tensor, Tensor]:
        tokens, logprobs = self.head.choose(logits, requests, steps)
        for row, (request, step) in enumerate(zip(requests, steps, strict=True)):
            self.logits[request][step] = logits[row].to("cpu", copy=True)
            if request in self.follow:
                tokens[row] = self.follow[request][step]
        return tokens, logprobs

    def read(self, request: Request, tokens: list[int], logprobs: list[float]) -> Result:
        return self.head.read(request, tokens, logprobs)
