"""The job's decoders and engine in one thread, without Ray."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from tinyomni.catalog.manifest import make_entry
from tinyomni.engine.runner import Runner
from tinyomni.media.decode import decode
from tinyomni.model.heads import Heads
from tinyomni.records.units import Unit
from tinyomni.settings import ResolvedSettings
from tinyomni.transcribe.task import unit_task


class Bare:
    def __init__(self, settings: ResolvedSettings) -> None:
        self.settings = settings
        self.runner = Runner(Heads.best(settings.choice, settings.precision, settings.thin_padding))

    def texts(self, paths: Sequence[Path], most_units: int | None = None) -> list[str]:
        files = [islice(decode(make_entry(str(path)), self.settings.decoding()), most_units) for path in paths]
        by_file = [[item for item in items if isinstance(item, Unit) and item.media is not None] for items in files]
        results = iter(self.runner.run_here(unit_task(unit, self.settings) for units in by_file for unit in units))
        texts = []
        for units in by_file:
            segments = [segment for result in islice(results, len(units)) for segment in result.segments]
            texts.append(" ".join(segment.text for segment in sorted(segments, key=lambda segment: segment.start)))
        return texts
