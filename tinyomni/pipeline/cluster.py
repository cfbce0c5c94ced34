"""What the driver asks of the cluster: its nodes, its GPUs, and whether all can see the files."""

import os
import time
from collections.abc import Sequence
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tinyomni.config import JobConfig
from tinyomni.display import say
from tinyomni.errors import JobError, UsageError

_GPU_WAIT_S, _LOOK_S = 900.0, 60.0


def live_nodes() -> dict[str, dict[str, Any]]:
    return {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}


def await_gpus(job: JobConfig, is_private: bool, had_gpus: bool) -> None:
    """Returns once a GPU is up, or at once if the job is to run on CPUs."""
    resources = ray.cluster_resources()
    if is_private and (job.gpus or 0) > (present := int(resources.get("GPU", 0))):
        raise UsageError(f"--gpus is {job.gpus}, but this machine has {present}. Lower it, or leave it out.")
    if is_private or job.gpus == 0 or resources.get("GPU"):
        return
    if not (job.gpus or had_gpus or job.gpu_wait_s is not None or _autoscales_gpus() or not resources.get("CPU")):
        say("The cluster has no GPU up and none to start, so the model runs on CPUs. --gpus N would wait for some.")
        return
    wait_s = _GPU_WAIT_S if job.gpu_wait_s is None else job.gpu_wait_s
    say(f"Waiting up to {wait_s:g} s for a GPU worker.")
    # Tasks that cannot be placed are what makes an autoscaler start nodes.
    demands = [ray.remote(num_cpus=0, num_gpus=1)(_nothing).remote() for _ in range(job.gpus or 1)]
    deadline = time.monotonic() + wait_s
    while not (ready := ray.wait(demands, timeout=0.5)[0]) and time.monotonic() < deadline:
        pass  # in short steps, so that a signal is heard
    for demand in demands:
        ray.cancel(demand)
    if not ready:
        raise JobError(f"No GPU worker came within {wait_s:g} s. Raise --gpu-wait-s, or give --gpus 0 to use CPUs.")


def _nothing() -> None:
    pass


def _autoscales_gpus() -> bool:
    config = ray._private.state.state.get_cluster_config()
    return any(
        group.resources.get("GPU") and group.max_count for group in (config.node_group_configs if config else ())
    )


def check_local_paths(paths: Sequence[str]) -> None:
    """`paths` are absolute, and workers must read them."""
    if not paths:
        return
    workers = {id_: node for id_, node in live_nodes().items() if {"CPU", "GPU"} & node["Resources"].keys()}
    workers.pop(ray.get_runtime_context().get_node_id(), None)
    if not workers:
        return
    say(f"{paths[0]} is a local path. Every worker needs the same files there; a bucket needs no mount.")
    look = ray.remote(num_cpus=0)(_missing)
    answers = {
        look.options(scheduling_strategy=NodeAffinitySchedulingStrategy(id_, soft=True)).remote(paths): node
        for id_, node in workers.items()
    }
    for answer in ray.wait(list(answers), num_returns=len(answers), timeout=_LOOK_S)[0]:
        if unseen := [path for path in ray.get(answer) if path not in _missing(paths)]:
            raise UsageError(
                f"{unseen[0]} is local to this node: the worker {answers[answer]['NodeManagerAddress']} lacks it. "
                "Mount it on every node, or move it to a bucket."
            )


def _missing(paths: Sequence[str]) -> list[str]:
    return [path for path in paths if not os.path.exists(path)]  # noqa: PTH110
