"""The order of training. It follows from the seed alone, so that a resumed run sees what it would have seen."""

import random
from collections.abc import Iterator, Sequence
from itertools import count, islice

from tinyomni.train.model import Item

_SORTED_BATCHES = 16  # items of like length share a batch, and little of it is padding


def batches(items: Sequence[Item], size: int, steps: int, seed: int) -> list[list[Item]]:
    shuffler, size = random.Random(seed), min(size, len(items))
    stream = (item for _ in count() for item in shuffler.sample(items, len(items)))

    def endless() -> Iterator[list[Item]]:
        drawn = min(_SORTED_BATCHES, len(items) // size) * size  # more would put copies of one item side by side
        while True:
            pool = sorted(islice(stream, drawn), key=lambda item: item.length)
            yield from shuffler.sample([pool[start : start + size] for start in range(0, drawn, size)], drawn // size)

    return list(islice(endless(), steps))
