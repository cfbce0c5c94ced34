"""Takes one file's samples out of its stream of units, holding only those that are under way."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tinyomni.records.request import SAMPLE_RATE, Clip, Picture
from tinyomni.records.units import Sound, Unit


@dataclass(eq=False)
class Cut:
    sample: dict[str, Any]
    awaited: int  # of its sound and its pictures
    sound: np.ndarray | None = None
    pictures: list[np.ndarray] = field(default_factory=list)
    times: list[float] = field(default_factory=list)

    @property
    def middle(self) -> float:
        return float(self.sample["start"] + self.sample["end"]) / 2

    @property
    def is_whole(self) -> bool:
        kind = self.sample["kind"]
        return (self.sound is not None or kind in ("image", "scene")) and (bool(self.pictures) or kind == "audio")


def cuts(samples: Sequence[dict[str, Any]], units: Iterable[Unit]) -> Iterator[Cut]:
    """Every sample's, in the order of finishing. One whose media is not there is not whole."""
    cutter = _Cutter([Cut(sample, 1 + (sample["kind"] == "joint")) for sample in samples])
    for touched in cutter.follow(units):
        touched.awaited -= 1
        if not touched.awaited:
            yield touched


class _Cutter:
    def __init__(self, wanted: list[Cut]) -> None:
        heard, seen = ([cut for cut in wanted if cut.sample["kind"] in (kind, "joint")] for kind in ("audio", "scene"))
        self.unheard = deque(sorted(heard, key=lambda cut: cut.sample["start"]))
        self.unseen = deque(sorted(seen, key=lambda cut: cut.middle))
        self.pages = {cut.sample["index"]: cut for cut in wanted if cut.sample["kind"] == "image"}
        self.sounding: list[Cut] = []
        self.page = -1

    def follow(self, units: Iterable[Unit]) -> Iterator[Cut]:
        for unit in units:
            if isinstance(unit.media, Sound):
                yield from self._hear(unit.media)
            elif unit.role == "scene":
                yield from self._see(unit)
            else:
                self.page += 1
                if cut := self.pages.pop(self.page, None):
                    cut.pictures = [unit.media.pixels] if isinstance(unit.media, Picture) else []
                    yield cut
        yield from [*self.sounding, *self.unheard, *self.unseen, *self.pages.values()]

    def _hear(self, sound: Sound) -> Iterator[Cut]:
        while self.unheard and self.unheard[0].sample["start"] < sound.end:
            self.sounding.append(self.unheard.popleft())
        for cut in list(self.sounding):
            if cut.sound is None:
                cut.sound = np.zeros(round((cut.sample["end"] - cut.sample["start"]) * SAMPLE_RATE), np.float32)
            sound.copy_into(cut.sound, cut.sample["start"])
            if cut.sample["end"] <= sound.end:
                self.sounding.remove(cut)
                yield cut

    def _see(self, unit: Unit) -> Iterator[Cut]:
        while self.unseen and self.unseen[0].middle < unit.end:
            cut, clip = self.unseen.popleft(), unit.media
            if isinstance(clip, Clip):
                times, start, end = np.array(clip.times), cut.sample["start"], cut.sample["end"]
                inside = np.flatnonzero((times >= start - 1e-3) & (times < end))  # stored times are rounded
                chosen = inside if len(inside) else [int(np.abs(times - cut.middle).argmin())]
                cut.pictures, cut.times = list(clip.frames[chosen]), times[chosen].clip(start, end).round(3).tolist()
            yield cut
