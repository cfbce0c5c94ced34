"""Sizes the two actor pools from the cluster's nodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tinyomni.display import count
from tinyomni.errors import UsageError

_CORES_PER_CPU_MODEL = 8  # beyond this, a second copy of the model is faster than more threads
_BYTES_PER_CPU_MODEL = 8 * 2**30
_DECODERS_PER_AWAITED_GPU = 16
_MOST_GPUS = 1024
_A_SLIVER = 0.001  # of a core: enough to keep an actor off a head node that offers none


@dataclass(frozen=True)
class Pools:
    models: int
    max_models: int
    model_cpus: float  # reserved for each
    models_per_gpu: int  # 0 on CPUs
    threads: int  # that each model actor computes with
    decoders: int
    max_decoders: int
    decoder_cpus: float

    @property
    def model_gpus(self) -> float:
        # Rounded down to Ray's resolution, or the last actor would not fit.
        return 10_000 // self.models_per_gpu / 10_000 if self.models_per_gpu else 0

    def __str__(self) -> str:
        where = f"the CPU ({count(self.threads, 'thread')} each)"
        if self.models_per_gpu:
            where = count(self.models // self.models_per_gpu, "GPU")
        return f"{count(self.decoders, 'decode actor')} and {count(self.models, 'model actor')} on {where}"


def size_pools(
    nodes: Sequence[Mapping[str, float]], files: int, gpus: int | None, actors_per_gpu: int = 1, may_grow: bool = False
) -> Pools:
    """`nodes` holds each live node's Ray resources. `gpus` may exceed theirs, for an autoscaler to provide."""
    gpus_up = int(sum(node.get("GPU", 0) for node in nodes))
    cores = [int(node.get("CPU", 0)) for node in nodes]
    most_gpus = gpus or (_MOST_GPUS if may_grow else gpus_up)
    if gpus := gpus_up if gpus is None else gpus:
        # A model actor reserves no core, so that decoders can never keep it off its GPU. The count leaves it one.
        decoders = max(1, min(files, sum(cores) - actors_per_gpu * min(gpus, gpus_up)))
        awaited = _DECODERS_PER_AWAITED_GPU * max(0, most_gpus - gpus_up)
        sizes = (gpus * actors_per_gpu, most_gpus * actors_per_gpu)
        return Pools(*sizes, 0, actors_per_gpu, 1, decoders, min(files, decoders + awaited), 1)
    if not any(cores):
        raise UsageError("The cluster has no CPU up. Start workers, or leave out --gpus 0 to wait for GPUs.")

    def copies(node: Mapping[str, float], threads: int) -> int:
        by_memory = max(1, int(node.get("memory", 0) // _BYTES_PER_CPU_MODEL))
        return min(int(node.get("CPU", 0)) // threads, by_memory)

    largest = nodes[cores.index(max(cores))]
    threads = max(cores) // max(1, copies(largest, _CORES_PER_CPU_MODEL))
    models = sum(copies(node, threads) for node in nodes)
    # On a CPU, decoding is a few percent of the work: it shares the model's cores and reserves none.
    decoders = min(files, models)
    return Pools(models, models, max(threads - 1, _A_SLIVER), 0, threads, decoders, decoders, _A_SLIVER)
