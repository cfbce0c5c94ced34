"""Where the weights live, and in what precision."""

import ctypes
import gc
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from tinyomni.errors import DeviceLost, UsageError
from tinyomni.model.hub.defaults import Precision


@dataclass(frozen=True)
class Placement:
    device: torch.device
    dtype: torch.dtype
    int8: bool = False  # for projections; everything else stays in dtype

    @classmethod
    def best(cls, precision: Precision = "auto") -> "Placement":
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        if precision == "int8" and (device.type != "cpu" or not torch.cpu._is_avx2_supported()):
            raise UsageError("--precision int8 is for x86 CPUs with AVX2. Leave it out on this hardware.")
        bf16 = precision == "bf16" or (precision != "fp32" and has_bf16(device))
        return cls(device, torch.bfloat16 if bf16 else torch.float32, precision == "int8")

    def __str__(self) -> str:
        return f"{self.device.type} {self.precision}"

    @property
    def precision(self) -> Precision:
        return "int8" if self.int8 else "bf16" if self.dtype == torch.bfloat16 else "fp32"

    def put(self, weight: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        return weight.detach().to(self.device, dtype or self.dtype)


def send(values: ArrayLike, device: torch.device) -> Tensor:
    """Host data as a tensor on the device. From pinned memory, the copy does not wait for the work queued there."""
    tensor = torch.tensor(np.asarray(values))
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def release_memory() -> None:
    """Gives back what has been freed. glibc would keep the gigabytes that loading weights goes through."""
    gc.collect()
    torch.cuda.empty_cache()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def require_working(device: torch.device) -> None:
    try:
        torch.zeros(1, device=device).item()
    except RuntimeError as error:
        raise DeviceLost(str(error)) from error


def is_out_of_memory(error: Exception) -> bool:
    # torch's CPU allocator and cuBLAS raise a plain RuntimeError.
    signs = ("can't allocate memory", "out of memory", "ALLOC_FAILED", "bad_alloc")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(sign in str(error) for sign in signs)


def has_bf16(device: torch.device) -> bool:
    """Whether bf16 is native. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
