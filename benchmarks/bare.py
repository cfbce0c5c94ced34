"""The job's decoders and engine in one thread, without Ray."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from tinyomni.catalog.manifest import make_entry
from tinyomni.engine.runner import Runner
from tinyomni.media.decode import decode
from tinyomni.media.units import Unit
from tinyomni.model.heads import Heads
from tinyomni.model.placement import Placement
from tinyomni.recipe import Recipe
from tinyomni.text.captions import Caption


class Bare:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.runner = Runner(Heads(recipe.choice, Placement.best(recipe.precision), recipe.thin_padding))

    def texts(self, paths: Sequence[Path], most_units: int | None = None) -> list[str]:
        files = [islice(decode(make_entry(str(path)), self.recipe.decode), most_units) for path in paths]
        by_file = [[item for item in items if isinstance(item, Unit) and item.media is not None] for items in files]
        results = iter(self.runner.run_here(self.recipe.task(unit) for units in by_file for unit in units))
        texts = []
        for units in by_file:
            timed: list[tuple[float, str]] = []
            for result in islice(results, len(units)):
                if isinstance(result, Caption):
                    timed.append((len(timed), result.text or ""))
                else:
                    timed += [(segment.start, segment.text) for segment in result.segments]
            texts.append(" ".join(text for _, text in sorted(timed)))
        return texts
