"""CUDA fast paths. Each proves itself against the plain code on first use, and steps aside if it cannot."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tinyomni.model.nn.placement import is_out_of_memory

logger = logging.getLogger(__name__)

_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 3e-2}  # a wrong layout or scale gives about 1
Kernel = Callable[..., Tensor]


class FastPath:
    """Calls `plain`, or on a GPU the kernel that `load` gives, if any. Either may change its arguments in place."""

    def __init__(self, name: str, plain: Kernel, load: Callable[[], Kernel | None]) -> None:
        self.name, self.plain, self.load = name, plain, load
        self.kernels: dict[torch.dtype, Kernel] = {}

    def __call__(self, x: Tensor, *rest: Any) -> Tensor:
        if not is_accelerated(x):
            return self.plain(x, *rest)
        if x.dtype not in self.kernels:
            self.kernels[x.dtype] = proved(self.name, partial(self._try, x, *rest)) or self.plain
        return self.kernels[x.dtype](x, *rest)

    def _try(self, *arguments: Any) -> Kernel | None:
        if (fast := self.load()) is None:
            return None
        # A new request's state is all zeros, which would hide a kernel that ignores it.
        probe = [0.1 * torch.randn_like(a) if isinstance(a, Tensor) and not a.any() else a for a in arguments]

        def effects(kernel: Kernel) -> list[Tensor]:
            copies = [a.clone() if isinstance(a, Tensor) else a for a in probe]
            return [kernel(*copies), *(a for a in copies if isinstance(a, Tensor))]

        require_close(effects(fast), effects(self.plain), arguments[0].dtype)
        return fast


def fused(plain: Kernel) -> FastPath:
    """Elementwise steps, which torch.compile joins into one pass over memory."""
    return FastPath(f"compiled {plain.__name__.strip('_')}", plain, partial(torch.compile, plain, dynamic=True))


def is_accelerated(x: Tensor) -> bool:
    return x.is_cuda


def proved(name: str, trial: Callable[[], Any]) -> Any:
    """What the trial returns, or None and a warning if it raises."""
    try:
        return trial()
    except Exception as error:
        if is_out_of_memory(error):
            raise
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        logger.warning("Going on without %s, more slowly: %s.", name, cause.rstrip("."))
        return None


def require_close(fast: Sequence[Tensor], plain: Sequence[Tensor], dtype: torch.dtype) -> None:
    for ours, truth in zip(fast, plain, strict=True):
        same_shape = ours.shape == truth.shape
        if not (same_shape and (ours.float() - truth).norm() <= _TOLERANCE[dtype] * truth.float().norm()):
            raise ArithmeticError("it disagrees with the plain computation")
