"""The picture sizes that a backbone takes."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Geometry:
    step: int  # both sides are multiples of this
    min_pixels: int
    max_pixels: int
    resample: int  # Pillow's filter number, from the checkpoint
    single_tile: bool = False  # every picture becomes one step × step square

    def fit(self, width: float, height: float) -> tuple[int, int]:
        """The nearest (width, height) within the pixel budget, rounded as Qwen's processor rounds."""
        if self.single_tile:
            return self.step, self.step
        columns, rows = max(1, round(width / self.step)), max(1, round(height / self.step))
        cell = self.step**2
        if columns * rows * cell > self.max_pixels:
            shrink = math.sqrt(width * height / self.max_pixels)
            columns, rows = (max(1, math.floor(side / shrink / self.step)) for side in (width, height))
        elif columns * rows * cell < min(self.min_pixels, self.max_pixels):
            grow = math.sqrt(min(self.min_pixels, self.max_pixels) / (width * height))
            columns, rows = (math.ceil(side * grow / self.step) for side in (width, height))
        # Rounding a side up, as for a thin strip, must not break the budget.
        cells = max(1, self.max_pixels // cell)
        if columns >= rows:
            columns = min(columns, max(1, cells // rows))
        else:
            rows = min(rows, max(1, cells // columns))
        return columns * self.step, rows * self.step
