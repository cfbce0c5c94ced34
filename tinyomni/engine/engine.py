"""Continuous batching for one head. A step admits requests, runs one forward pass, and delivers what finished."""

import logging
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import accumulate, islice

import torch
from torch import Tensor

from tinyomni.engine.failures import describe_problem, failure
from tinyomni.engine.graphs import Graphs
from tinyomni.engine.limits import Limits
from tinyomni.engine.scheduler import Generation, Scheduler, Ticket
from tinyomni.engine.slots import Slots
from tinyomni.engine.stopping import loop_excess, repeating_tokens
from tinyomni.errors import UsageError
from tinyomni.model.head import Head
from tinyomni.model.nn.placement import require_working, send
from tinyomni.model.nn.step import Span
from tinyomni.records.request import Request, Result

logger = logging.getLogger(__name__)

_CAPACITY_STEP = 256  # slots grow in coarse steps, as growing them empties the batch


class Engine:
    def __init__(self, head: Head, limits: Limits | None = None) -> None:
        self.head, self.decoder = head, head.decoder
        self.limits = self._initial_limits = limits or Limits.suited_to(head.decoder.embedding.device)
        self.scheduler = Scheduler()
        self.slots: Slots | None = None
        self.graphs: Graphs | None = None
        self._finished: list[tuple[Ticket, Result]] = []  # delivered once their step can no longer fail

    @property
    def busy(self) -> bool:
        return len(self.scheduler) > 0

    def add(self, request: Request, deliver: Callable[[Result], None]) -> None:
        self.scheduler.waiting.append(Ticket(request, deliver))

    def run(self, requests: Iterable[Request]) -> list[Result]:
        results: dict[int, Result] = {}
        for index, request in enumerate(requests):
            self.add(request, partial(results.__setitem__, index))
        while self.busy:
            self.step()
        return [results[index] for index in range(len(results))]

    @torch.inference_mode()
    def step(self) -> None:
        try:
            self._admit()
            if self.slots is not None and self.scheduler.running:
                spans = self.scheduler.next_spans(self.limits.prefill_tokens)
                slots, hidden = self._prefill(spans, self.slots) if spans else self._decode(self.slots)
                if slots:
                    self._advance(slots, self.decoder.unembedding(hidden).float(), self.slots)
        except (UsageError, ImportError, OSError):  # no request's fault
            raise
        except Exception as error:
            problem = describe_problem(error)
        else:
            self._deliver()
            return
        require_working(self.decoder.embedding.device)
        self._deliver()
        self._shrink(problem)

    def _deliver(self) -> None:
        while self._finished:
            ticket, result = self._finished.pop()
            ticket.deliver(result)

    def _admit(self) -> None:
        waiting, encoded, running = self.scheduler.waiting, self.scheduler.encoded, self.scheduler.running
        while (waiting or encoded) and self.scheduler.unread < self.limits.prefill_tokens:
            if self.slots is not None and len(running) == self.slots.count:
                return
            if not encoded:
                tickets = list(islice(waiting, self.limits.encode_requests))
                prompts = self.head.encode([ticket.request for ticket in tickets])
                encoded.extend(Generation(waiting.popleft(), prompt) for prompt in prompts)
            longest = encoded[0].longest
            if longest > self.decoder.context:
                problem = f"the prompt and its answer need {longest} tokens, and the model holds {self.decoder.context}"
                encoded.popleft().ticket.deliver(Result(error=problem))
                continue
            if self.slots is None or longest > self.slots.capacity:
                if running:
                    return
                self.slots = self.graphs = None  # frees the old ones first
                capacity = min(math.ceil(longest / _CAPACITY_STEP) * _CAPACITY_STEP, self.decoder.context)
                self.slots = Slots(self.decoder, capacity, self.limits)
                self.graphs = Graphs.over_free_slots(self.decoder, self.slots)
            self.slots.clear(len(running))
            running.append(encoded.popleft())

    def _prefill(self, spans: list[Span], slots: Slots) -> tuple[list[int], Tensor]:
        embeddings, positions, finished, last_rows = [], [], [], []
        for span, end_row in zip(spans, accumulate(span.length for span in spans), strict=True):
            generation = self.scheduler.running[span.slot]
            generation.prefilled += span.length
            embeddings.append(generation.prompt.embeddings[span.start : generation.prefilled])
            positions.append(generation.prompt.positions[span.start : generation.prefilled])
            if not generation.unread:
                finished.append(span.slot)
                last_rows.append(end_row - 1)
        return finished, self.decoder.prefill(
            torch.cat(embeddings), torch.cat(positions), spans, slots.states, last_rows
        )

    def _decode(self, slots: Slots) -> tuple[list[int], Tensor]:
        running = self.scheduler.running
        inputs = [
            [generation.tokens[-1] for generation in running],
            [generation.prompt.next_position + len(generation.tokens) - 1 for generation in running],
            [generation.prefilled + len(generation.tokens) - 1 for generation in running],
        ]
        rows, longest = list(range(len(running))), max(inputs[2]) + 1
        if self.graphs is not None:
            return rows, self.graphs.decode(inputs, longest)
        return rows, self.decoder.decode(send(inputs, self.decoder.embedding.device), longest, slots.states)

    def _advance(self, rows: list[int], logits: Tensor, slots: Slots) -> None:
        generations = [self.scheduler.running[slot] for slot in rows]
        requests = [generation.ticket.request for generation in generations]
        checksums = logits.sum(-1)  # finite only if every logit is
        for row, (request, generation) in enumerate(zip(requests, generations, strict=True)):
            if request.no_repeats and (banned := repeating_tokens(generation.tokens)):
                logits[row, send(banned, logits.device)] = -torch.inf
            if len(generation.tokens) < request.min_tokens:
                logits[row, send(sorted(self.head.stop_tokens), logits.device)] = -torch.inf
        tokens, logprobs = self.head.choose(logits, requests, [len(generation.tokens) for generation in generations])
        choices = torch.stack([tokens.float(), logprobs, checksums], 1).tolist()  # the step's one wait for the device
        finished = {}
        for slot, generation, (token, logprob, checksum) in zip(rows, generations, choices, strict=True):
            generation.tokens.append(int(token))
            generation.logprobs.append(logprob)
            broken = not math.isfinite(checksum)
            if result := Result(error="the model computed non-finite numbers") if broken else self._result(generation):
                finished[slot] = generation.ticket, result
        self._finished += finished.values()
        for source, target in self.scheduler.release(list(finished)):
            slots.move(source, target)

    def _result(self, generation: Generation) -> Result | None:
        """The request's result, if it has ended."""
        request, tokens, logprobs = generation.ticket.request, generation.tokens, generation.logprobs
        at_limit = len(tokens) == generation.prompt.max_tokens
        flags: tuple[str, ...] = ()
        if request.exact_length or not request.max_tokens:
            if not at_limit:
                return None
        elif tokens[-1] not in self.head.stop_tokens:
            if excess := loop_excess(tokens, request.is_transcription):
                flags, tokens, logprobs = ("loop",), tokens[:-excess], logprobs[:-excess]
            elif at_limit:
                flags = ("token_limit",)
            else:
                return None
        result = self.head.read(request, tokens, logprobs)
        return replace(result, flags=result.flags + flags)

    def _shrink(self, problem: str | None) -> None:
        """Halves the batch until it fits, or until the request that raises an error is alone."""
        smaller = self.limits.halved(self.slots.count if self.slots else self.limits.slots)
        self.slots = self.graphs = None
        self.scheduler.restart()
        if smaller == self.limits:
            # This one request is at fault, so the others get the full batch back.
            self.scheduler.waiting.popleft().deliver(failure(problem))
            self.limits = self._initial_limits
        else:
            logger.warning(
                "%s: going on with at most %d requests at a time.", problem or "Out of memory", smaller.slots
            )
            self.limits = smaller
