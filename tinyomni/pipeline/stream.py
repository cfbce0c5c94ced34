"""One pass of files through Ray Data's two actor pools."""

import math
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from queue import Empty, Queue
from typing import Any

import pyarrow as pa
import ray.data

from tinyomni.pipeline.actors import DecodeActor, ModelActor
from tinyomni.pipeline.messages import Message, Report, pack, unpack
from tinyomni.pipeline.pools import Pools
from tinyomni.records.task import FileTask
from tinyomni.settings import ResolvedSettings
from tinyomni.storage.locations import is_remote

# A long file's units move on in blocks of this size, to any model actor. A block's answers are saved only together.
_CPU_BLOCK_BYTES, _GPU_BLOCK_BYTES = 2**20, 4 * 2**20
_TASKS_PER_DECODER, _MAX_FILES_PER_TASK = 32, 128
_REMOTE_FILES_PER_TASK = 32  # a decoder fetches ahead only within its task
# Blocks in flight for each model actor: enough to refill its slots; then fewer, to find a unit that kills it.
_CPU_CALLS, _GPU_CALLS = (48, 8, 1), (192, 32, 1)
_BUFFERED_CALLS = 4
_GROW_WHEN, _SHRINK_WHEN = 0.5, 0.01  # shares of a pool's calls in use
_TICK_S = 0.25


@contextmanager
def stream(
    tasks: Mapping[int, FileTask], settings: ResolvedSettings, pools: Pools, retry_level: int
) -> Iterator[Iterator[list[Message | Report]]]:
    """Gives each block's messages, and an empty list whenever none has come for a moment."""
    dataset = _dataset(tasks, settings, pools, retry_level)
    arrivals: Queue[pa.Table | BaseException | None] = Queue(64)

    def fetch() -> None:
        try:
            for block in dataset.iter_batches(prefetch_batches=0, batch_size=None, batch_format="pyarrow"):
                arrivals.put(block)
            arrivals.put(None)
        except BaseException as error:
            arrivals.put(error)

    def ticks() -> Iterator[list[Message | Report]]:
        while True:
            try:
                arrival = arrivals.get(timeout=_TICK_S)
            except Empty:
                yield []
                continue
            if isinstance(arrival, BaseException):
                raise arrival
            if arrival is None:
                return
            yield unpack(arrival)

    threading.Thread(target=fetch, daemon=True).start()
    try:
        yield ticks()
    finally:
        if dataset._current_executor is not None:
            with suppress(Exception):
                dataset._current_executor.shutdown(force=True)


def _dataset(
    tasks: Mapping[int, FileTask], settings: ResolvedSettings, pools: Pools, retry_level: int
) -> ray.data.Dataset:
    numbered = list(tasks.items())
    per_task = min(_MAX_FILES_PER_TASK, len(numbered) // (_TASKS_PER_DECODER * pools.decoders))
    if is_remote(numbered[0][1].entry.location):
        per_task = max(per_task, min(_REMOTE_FILES_PER_TASK, len(numbered) // (2 * pools.decoders)))
    per_task = max(1, per_task)
    dataset = ray.data.from_blocks([pack(numbered[i : i + per_task]) for i in range(0, len(numbered), per_task)])

    block_bytes, calls = (_GPU_BLOCK_BYTES, _GPU_CALLS) if pools.model_gpus else (_CPU_BLOCK_BYTES, _CPU_CALLS)
    context, calls_now = dataset.context, calls[min(retry_level, len(calls) - 1)]
    context.target_max_block_size = 1  # so that each block moves on as soon as it is made
    context.enable_progress_bars = context.print_on_execution_start = False
    context.autoscaling_config.actor_pool_util_upscaling_threshold = _GROW_WHEN
    context.autoscaling_config.actor_pool_util_downscaling_threshold = _SHRINK_WHEN
    # Decoders would otherwise run ahead until they had filled the object store.
    buffered = _BUFFERED_CALLS * calls[0] * block_bytes * pools.max_models
    # Without a limit on GPUs, Ray Data asks the autoscaler for more than the pool may use.
    limits = {"object_store_memory": buffered, "gpu": math.ceil(pools.max_models * pools.model_gpus)}
    context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(**limits)

    whole_blocks: dict[str, Any] = {"batch_size": 1, "batch_format": "pyarrow"}
    return dataset.map_batches(
        DecodeActor,
        fn_constructor_args=[settings.decoding(), 1 if retry_level else block_bytes],
        compute=ray.data.ActorPoolStrategy(min_size=pools.decoders, max_size=pools.max_decoders),
        num_cpus=pools.decoder_cpus,
        **whole_blocks,
    ).map_batches(
        ModelActor,
        fn_constructor_args=[settings, pools, calls_now == 1],
        compute=ray.data.ActorPoolStrategy(
            min_size=pools.models,
            max_size=pools.max_models,
            max_concurrent_calls_per_actor=calls_now,
            max_tasks_in_flight_per_actor=calls_now,
            enable_true_multi_threading=True,
        ),
        num_cpus=pools.model_cpus,
        num_gpus=pools.model_gpus,
        **whole_blocks,
    )
