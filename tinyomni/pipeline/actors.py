"""The two stages. Torch is imported only where a model runs."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from logging.handlers import QueueHandler
from queue import Empty, SimpleQueue

import pyarrow as pa

from tinyomni.check.verdict import Finding
from tinyomni.media.child import DecoderProcess
from tinyomni.media.units import DecodeSettings, Unit
from tinyomni.pipeline.messages import Answer, Message, Report, pack, unpack
from tinyomni.pipeline.pools import Pools
from tinyomni.recipe import Recipe
from tinyomni.text.captions import BLANK


class DecodeActor:
    def __init__(self, settings: DecodeSettings) -> None:
        self.decoder = DecoderProcess(settings)

    def __call__(self, block: pa.Table) -> Iterator[pa.Table]:
        files, entries = zip(*unpack(block), strict=True)
        for place, file in enumerate(files):
            for index, item in enumerate(self.decoder.decode(entries[place], entries[place + 1 :])):
                is_blank = isinstance(item, Unit) and item.media is None
                yield pack([Message(file, index, Answer.to(item, BLANK) if is_blank else item)])  # type: ignore[arg-type]


class ModelActor:
    """Ray calls this from many threads at once. One engine thread serves them all, so its batches stay full."""

    def __init__(self, recipe: Recipe, pools: Pools) -> None:
        import torch

        from tinyomni.engine.limits import Limits
        from tinyomni.engine.runner import Runner
        from tinyomni.model.heads import Heads
        from tinyomni.model.loading import quiet_transformers
        from tinyomni.model.placement import Placement

        quiet_transformers()
        torch.set_num_threads(pools.threads)
        self.name, self.recipe, self.on = secrets.token_hex(8), recipe, Placement.best(recipe.precision)
        heads = Heads(recipe.choice, self.on, recipe.thin_padding)
        self.runner = Runner(heads, Limits.suited_to(self.on.device, pools.models_per_gpu))
        self.warnings: SimpleQueue[logging.LogRecord] = SimpleQueue()
        logging.getLogger("tinyomni").addHandler(QueueHandler(self.warnings))

    def __call__(self, block: pa.Table) -> pa.Table:
        messages: list[Message] = unpack(block)
        units = {row: message.body for row, message in enumerate(messages) if isinstance(message.body, Unit)}
        results = self.runner.run(map(self.recipe.task, units.values()))
        for (row, unit), result in zip(units.items(), results, strict=True):
            messages[row] = replace(messages[row], body=Answer.to(unit, result))
        return pack([*messages, Report(self.name, str(self.on), self.runner.busy_s, tuple(self._take_warnings()))])

    def _take_warnings(self) -> Iterator[str]:
        with suppress(Empty):
            while True:
                yield self.warnings.get_nowait().getMessage()


def check_model(recipe: Recipe, threads: int) -> list[Finding]:
    import torch

    from tinyomni.check.compare import compare

    torch.set_num_threads(threads)
    return compare(recipe.choice, recipe.precision, recipe.decode.picture.max_pixels)
