"""Thins the padding that Whisper's encoder hears after a short clip.

Cut off, padding is missed: Whisper was trained with it, and starts to loop. So a few padding frames stay, and each
weighs in attention as much as all those that it stands for.
"""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from tinyomni.records.request import MEL_FRAMES, Speech

_FRAMES = MEL_FRAMES // 2  # the encoder's, of 20 ms each
_MARGIN, _LAST = 32, 4  # kept after the sound, and at the window's end
_BLOCK, _BLOCKS_PER_KEPT = 8, 10  # frames stay in blocks, as the first layers attend to their neighbours


@dataclass(frozen=True)
class Thinning:
    kept: Tensor  # the frames that are computed
    log_weights: Tensor  # of each of those
    stand_ins: Tensor  # for every frame, an index into kept


def thinning(window: Speech, device: torch.device) -> Thinning:
    sound = window.mel.shape[1] // 2 + _MARGIN
    return _thinning(sound + -sound % _BLOCK, device)


@cache
def _thinning(whole: int, device: torch.device) -> Thinning:
    frames, period = torch.arange(_FRAMES), _BLOCK * _BLOCKS_PER_KEPT
    after = frames - whole
    middle = (whole + after // period * period + period // 2 + after % _BLOCK).clamp(max=_FRAMES - 1)
    sources = torch.where((after < 0) | (frames >= _FRAMES - _LAST), frames, middle)
    kept, stand_ins, counts = sources.unique(return_inverse=True, return_counts=True)
    return Thinning(kept.to(device), counts.log().to(device), stand_ins.to(device))
