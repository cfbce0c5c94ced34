"""How much the engine takes on at once."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from tinyomni.model.nn.placement import release_memory
from tinyomni.records.request import MEL_FRAMES

_MIN_PREFILL_TOKENS = 64
_GPU_BYTES_PER_WINDOW = 4 * 2**30
_CPU_SLOT_BYTES = 1.3e9  # keeps a full-size float32 job within 8 GB, and costs it a few percent
_CGROUP = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Limits:
    slots: int  # requests in flight, where memory allows
    prefill_tokens: int  # prompt tokens in one forward pass
    encode_requests: int  # requests in one encoder pass
    memory_share: float = 0.4  # of free memory, for slots; activations and a second head need the rest
    max_slot_bytes: float = math.inf  # of all slots together

    @classmethod
    def suited_to(cls, device: torch.device, sharers: int = 1) -> "Limits":
        """A CPU prefills fastest in pieces that fit its cache. A GPU wants passes as wide as its memory allows."""
        if device.type != "cuda":
            return cls(32, 512, 1, max_slot_bytes=_CPU_SLOT_BYTES)
        windows = min(16, max(1, torch.cuda.mem_get_info(device)[1] // sharers // _GPU_BYTES_PER_WINDOW))
        return cls(512, 1536 * windows, windows, cls.memory_share / sharers)

    @property
    def encode_frames(self) -> int:
        """Of mels, in one pass of Parakeet's encoder. It makes a quarter as many rows of them as Whisper's."""
        return 2 * MEL_FRAMES * self.encode_requests

    def sharing(self, share: float) -> "Limits":
        return replace(self, memory_share=share * self.memory_share, max_slot_bytes=share * self.max_slot_bytes)

    def halved(self, slots_in_use: int) -> "Limits":
        return replace(
            self,
            slots=max(1, min(self.slots, slots_in_use) // 2),
            prefill_tokens=min(self.prefill_tokens, max(_MIN_PREFILL_TOKENS, self.prefill_tokens // 2)),
            encode_requests=max(1, self.encode_requests // 2),
        )


def free_bytes(device: torch.device) -> int:
    release_memory()
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    import psutil  # a bare GPU host may lack it

    free = psutil.virtual_memory().available
    limit = _CGROUP / "memory.max"  # a container may be allowed far less than its host has
    if limit.exists() and (allowed := limit.read_text().strip()).isdigit():
        usage = dict(line.split() for line in (_CGROUP / "memory.stat").read_text().splitlines())
        free = min(free, int(allowed) - int(usage["anon"]) - int(usage["shmem"]))
    return free
