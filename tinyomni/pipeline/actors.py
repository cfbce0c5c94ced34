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
from tinyomni.pipeline.messages import Message, Report, in_blocks, pack, unpack
from tinyomni.pipeline.pools import Pools
from tinyomni.records.result import UnitResult
from tinyomni.records.task import FileTask
from tinyomni.records.units import DecodeSettings, MediaInfo, Unit
from tinyomni.settings import ResolvedSettings
from tinyomni.transcribe.caption import BLANK
from tinyomni.transcribe.task import failed_result, unit_task

_DEATHS = 2
_KILLS_THE_MODEL = "a part of this file crashed the model again and again"


class DecodeActor:
    def __init__(self, settings: DecodeSettings, block_bytes: int) -> None:
        self.decoder, self.block_bytes = DecoderProcess(settings), block_bytes

    def __call__(self, block: pa.Table) -> Iterator[pa.Table]:
        yield from in_blocks(self._messages(*zip(*unpack(block), strict=True)), self.block_bytes)

    def _messages(self, files: Sequence[int], tasks: Sequence[FileTask]) -> Iterator[Message]:
        entries = [task.entry for task in tasks]
        for place, (file, task) in enumerate(zip(files, tasks, strict=True)):
            items = self.decoder.decode(task.entry, entries[place + 1 :])
            wanted = (item for item in items if not isinstance(item, Unit) or item.role != task.kept_role)
            for index, item in enumerate(wanted):
                yield Message(file, index, _result_if_known(item, task.results.get(index)))


def _result_if_known(item: Unit | MediaInfo, saved: UnitResult | None) -> Unit | UnitResult | MediaInfo:
    """A unit that is blank, or was saved from the same place in the same file, needs no model."""
    if isinstance(item, MediaInfo):
        return item
    if item.media is None:
        return BLANK.for_unit(item)
    return saved if saved and saved == saved.for_unit(item) else item


class ModelActor:
    """Ray calls this from many threads at once. One engine thread serves them all, so its batches stay full."""

    def __init__(self, settings: ResolvedSettings, pools: Pools, is_alone: bool) -> None:
        """`is_alone`: it is given one unit at a time."""
        import torch

        from tinyomni.engine.limits import Limits
        from tinyomni.engine.runner import Runner
        from tinyomni.model.heads import Heads
        from tinyomni.model.loading import quiet_transformers

        quiet_transformers()
        torch.set_num_threads(pools.threads)
        self.is_alone = is_alone
        heads = Heads.best(settings.choice, settings.precision, settings.thin_padding)
        self.name, self.settings, self.device = secrets.token_hex(8), settings, heads.describe_placement()
        self.runner = Runner(heads, Limits.suited_to(heads.on.device, pools.models_per_gpu))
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
        if is_suspect:
            results = [failed_result(unit, _KILLS_THE_MODEL) for unit in units.values()]
        else:
            results = self._run(units.values())
        for row, result in zip(units, results, strict=True):
            messages[row] = replace(messages[row], body=result)
        return pack([*messages, self._report(len(units))])

    def _run(self, units: Iterable[Unit]) -> list[UnitResult]:
        try:
            return self.runner.run(unit_task(unit, self.settings) for unit in units)
        except DeviceLost:
            os._exit(1)  # only a new process gets the device back

    def _report(self, answered: int, suspects: tuple[int, ...] = ()) -> Report:
        return Report(self.name, self.device, self.runner.busy_s, tuple(self._take_warnings()), answered, suspects)

    def _take_warnings(self) -> Iterator[str]:
        with suppress(Empty):
            while True:
                yield self.warnings.get_nowait().getMessage()


def check_model(settings: ResolvedSettings, threads: int) -> list[Finding]:
    import torch

    from tinyomni.check.compare import compare

    torch.set_num_threads(threads)
    return compare(settings.choice, settings.precision, settings.max_pixels)
