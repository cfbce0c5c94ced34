"""One thread that steps the engines, so that the tasks of many callers fill the same batches."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import Any, Protocol

from tinyomni.engine.batcher import Batcher
from tinyomni.engine.engine import Engine
from tinyomni.engine.limits import Limits
from tinyomni.model.heads import Heads
from tinyomni.records.request import HeadName, Request, Result, Task

_LIVE_TASKS_PER_SLOT = 1.25
# Of the usual memory. Behind the fused head Whisper mostly reads prompts, and behind Parakeet it gets few windows.
_WHISPER_SHARES = {"fused": 0.25, "parakeet": 0.5, "whisper": 1.0}


class Batching(Protocol):
    @property
    def busy(self) -> bool: ...

    def add(self, request: Request, deliver: Callable[[Result], None]) -> None: ...

    def step(self) -> None: ...


@dataclass
class _Lane:
    """An engine, and the tasks that begin with it. Only some are let in: a live task holds its window's features."""

    engine: Batching
    queued: deque[tuple[Task[Any], Future[Any], Request]] = field(default_factory=deque)
    live: int = 0


class Runner:
    def __init__(self, heads: Heads, limits: Limits | None = None) -> None:
        self.heads, self.limits = heads, limits or Limits.suited_to(heads.on.device)
        self.busy_s = 0.0  # spent in engine steps, and not waiting for requests
        self._lanes: dict[HeadName, _Lane] = {}
        self._inbox: SimpleQueue[list[tuple[Task[Any], Future[Any]]]] = SimpleQueue()
        self._pending: set[Future[Any]] = set()
        self._thread = threading.Thread(target=self._serve, name="engine", daemon=True)
        self._starting = threading.Lock()

    def run[Outcome](self, tasks: Iterable[Task[Outcome]]) -> list[Outcome]:
        """Waits for the outcomes. Any number of threads may call this at once."""
        with self._starting:
            if self._thread.ident is None:
                self._thread.start()
        work = [(task, Future[Outcome]()) for task in tasks]
        self._inbox.put(work)
        return [future.result() for _, future in work]

    def run_here[Outcome](self, tasks: Iterable[Task[Outcome]]) -> list[Outcome]:
        """The same for a lone caller, on its own thread: a second OpenMP team in one process slows both."""
        work = [(task, Future[Outcome]()) for task in tasks]
        self._accept(work)
        while self._pending:
            self._step()
        return [future.result() for _, future in work]

    def _serve(self) -> None:
        try:
            while True:
                if self._pending and self._inbox.empty():
                    self._step()
                else:
                    self._accept(self._inbox.get())
        except Exception as error:
            # The engine's state is unknown now, so every caller gets the error, present and future.
            for future in list(self._pending):
                future.set_exception(error)
            while True:
                for _, future in self._inbox.get():
                    future.set_exception(error)

    def _accept(self, work: list[tuple[Task[Any], Future[Any]]]) -> None:
        for _, future in work:
            self._pending.add(future)
            future.add_done_callback(self._pending.discard)
        for task, future in work:
            request = next(task)
            self._lane(request).queued.append((task, future, request))

    def _step(self) -> None:
        for lane in list(self._lanes.values()):
            while lane.queued and lane.live < _LIVE_TASKS_PER_SLOT * self.limits.slots:
                task, future, request = lane.queued.popleft()
                lane.live += 1
                lane.engine.add(request, partial(self._resume, lane, task, future))
            if lane.engine.busy:
                started = time.perf_counter()
                lane.engine.step()
                self.busy_s += time.perf_counter() - started

    def _resume(self, origin: _Lane, task: Task[Any], future: Future[Any], result: Result) -> None:
        try:
            request = task.send(result)
        except StopIteration as end:
            origin.live -= 1
            future.set_result(end.value)
        else:
            self._lane(request).engine.add(request, partial(self._resume, origin, task, future))

    def _lane(self, request: Request) -> _Lane:
        if request.head not in self._lanes:
            self._lanes[request.head] = _Lane(self._engine(request.head))
        return self._lanes[request.head]

    def _engine(self, head: HeadName) -> Batching:
        match head:
            case "parakeet":
                return Batcher(self.heads.parakeet, self.limits)
            case "whisper":
                return Engine(self.heads.whisper, self.limits.sharing(_WHISPER_SHARES[self.heads.choice.head.name]))
            case "fused":
                return Engine(self.heads.backbone, self.limits)
