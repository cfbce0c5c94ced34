"""The two stages. Torch is imported only where a model runs."""

import logging
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from logging.handlers import QueueHandler
from queue import Empty, SimpleQueue

import pyarrow as pa
import ray

from tinyomni.check.verdict import Finding
from tinyomni.errors import DeviceLost
from tinyomni.media.child import DecoderProcess
from tinyomni.media.units import Closing, DecodeSettings, Unit
from tinyomni.pipeline.messages import Message, Report, in_blocks, pack, unpack
from tinyomni.pipeline.pools import Pools
from tinyomni.recipe import Recipe
from tinyomni.request import Task
from tinyomni.text.captions import BLANK, Caption
from tinyomni.text.speech import Transcript, failed_transcript
from tinyomni.window import Window
from tinyomni.work import Answer, Work

_DEATHS = 2
_KILLS_THE_MODEL = "a part of this file crashed the model again and again"


class DecodeActor:
    def __init__(self, settings: DecodeSettings, block_bytes: int) -> None:
        self.decoder, self.block_bytes = DecoderProcess(settings), block_bytes

    def __call__(self, block: pa.Table) -> Iterator[pa.Table]:
        yield from in_blocks(self._messages(*zip(*unpack(block), strict=True)), self.block_bytes)

    def _messages(self, files: Sequence[int], works: Sequence[Work]) -> Iterator[Message]:
        entries = [work.entry for work in works]
        for place, (file, work) in enumerate(zip(files, works, strict=True)):
            items = self.decoder.decode(work.entry, entries[place + 1 :])
            wanted = (item for item in items if not isinstance(item, Unit) or item.role != work.kept_role)
            for index, item in enumerate(wanted):
                yield Message(file, index, _known(item, work.answers.get(index)))


def _known(item: Unit | Closing, saved: Answer | None) -> Unit | Answer | Closing:
    """The answer in place of a unit that needs no model."""
    if isinstance(item, Closing):
        return item
    if item.media is None:
        return Answer.to(item, BLANK)
    return saved if saved and saved == Answer.to(item, saved.result) else item


class ModelActor:
    """Ray calls this from many threads at once. One engine thread serves them all, so its batches stay full."""

    def __init__(self, recipe: Recipe, pools: Pools, is_alone: bool) -> None:
        """`is_alone`: it is given one unit at a time."""
        import torch

        from tinyomni.engine.limits import Limits
        from tinyomni.engine.runner import Runner
        from tinyomni.model.heads import Heads
        from tinyomni.model.loading import quiet_transformers
        from tinyomni.model.placement import Placement

        quiet_transformers()
        torch.set_num_threads(pools.threads)
        self.is_alone = is_alone
        self.name, self.recipe, self.on = secrets.token_hex(8), recipe, Placement.best(recipe.precision)
        heads = Heads(recipe.choice, self.on, recipe.thin_padding)
        self.runner = Runner(heads, Limits.suited_to(self.on.device, pools.models_per_gpu))
        self.warnings: SimpleQueue[logging.LogRecord] = SimpleQueue()
        logging.getLogger("tinyomni").addHandler(QueueHandler(self.warnings))

    def __call__(self, block: pa.Table) -> pa.Table:
        messages: list[Message] = unpack(block)
        units = {row: message.body for row, message in enumerate(messages) if isinstance(message.body, Unit)}
        # Ray tries a task without end. One whose actor has died twice may be the cause, or may have been beside it.
        is_suspect = ray._private.worker.global_worker.core_worker.get_current_task_attempt_number() >= _DEATHS
        if is_suspect and not self.is_alone:
            suspects = tuple(messages[row].file for row in units)
            return pack([*(each for row, each in enumerate(messages) if row not in units), self._report(0, suspects)])
        results = (
            [_failure(unit, _KILLS_THE_MODEL) for unit in units.values()] if is_suspect else self._run(units.values())
        )
        for (row, unit), result in zip(units.items(), results, strict=True):
            messages[row] = replace(messages[row], body=Answer.to(unit, result))
        return pack([*messages, self._report(len(units))])

    def _run(self, units: Iterable[Unit]) -> list[Transcript | Caption]:
        try:
            return self.runner.run(map(self._task, units))
        except DeviceLost:
            os._exit(1)  # only a new process gets the device back

    def _task(self, unit: Unit) -> Task[Transcript | Caption]:
        try:
            return (yield from self.recipe.task(unit))
        except Exception as error:  # on some answer that nobody foresaw; the other files go on
            return _failure(unit, f"the model's answer could not be used ({type(error).__name__}: {error})")

    def _report(self, answered: int, suspects: tuple[int, ...] = ()) -> Report:
        return Report(self.name, str(self.on), self.runner.busy_s, tuple(self._take_warnings()), answered, suspects)

    def _take_warnings(self) -> Iterator[str]:
        with suppress(Empty):
            while True:
                yield self.warnings.get_nowait().getMessage()


def _failure(unit: Unit, error: str) -> Transcript | Caption:
    if isinstance(unit.media, Window):
        return failed_transcript(unit.media, error)
    return Caption(flags=("model_error",), error=error)


def check_model(recipe: Recipe, threads: int) -> list[Finding]:
    import torch

    from tinyomni.check.compare import compare

    torch.set_num_threads(threads)
    return compare(recipe.choice, recipe.precision, recipe.decode.picture.max_pixels)
