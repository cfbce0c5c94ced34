"""Streams entries through the decode pool and the model pool, and hands finished rows to the writer."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import ray
import ray.data

from tinyomni.check.verdict import Record, require_agreement
from tinyomni.config import JobConfig
from tinyomni.display import count, say
from tinyomni.entry import Entry
from tinyomni.errors import JobError, UsageError
from tinyomni.locations import redact
from tinyomni.pipeline.actors import DecodeActor, ModelActor, check_model
from tinyomni.pipeline.assembly import Assembly
from tinyomni.pipeline.messages import Message, Report, pack, unpack
from tinyomni.pipeline.pools import Pools, size_pools
from tinyomni.pipeline.progress import Standing, show_progress
from tinyomni.pipeline.rows import make_row
from tinyomni.pipeline.session import joins_cluster, ray_session
from tinyomni.recipe import Recipe
from tinyomni.store.output import Writer
from tinyomni.summary import Summary, Workload

_BLOCK_BYTES = 4 * 2**20  # a long file's units move on in blocks of this size, to any model actor
_TASKS_PER_DECODER, _MAX_FILES_PER_TASK = 32, 128
_CALLS_PER_CPU_MODEL, _CALLS_PER_GPU_MODEL = 48, 192  # enough blocks in flight to refill the engine's slots
_PASSES = 3


def process(entries: Sequence[Entry], recipe: Recipe, job: JobConfig, writer: Writer, summary: Summary) -> None:
    own_ray = not (joins_cluster() or ray.is_initialized())
    with ray_session(), _plain_ray_failures():
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if own_ray and job.gpus and job.gpus > (present := int(nodes[0].get("GPU", 0))):
            raise UsageError(f"--gpus is {job.gpus}, but this machine has {present}. Lower it, or leave it out.")
        pools = size_pools(nodes, len(entries), job.gpus, job.actors_per_gpu)
        say(f"Doing {count(len(entries), 'file')} with {pools}.")
        _check_new_checkpoint(recipe, pools)
        assembly, started = Assembly(entries), time.monotonic()
        summary.workload = workload = Workload(pools.decoders, pools.models)
        warned: set[str] = set()

        def standing() -> Standing:
            seconds, files = assembly.in_progress()
            fraction = (summary.files + files) / len(entries)
            return Standing(len(entries), summary.files, summary.failed, summary.media_s + seconds, fraction)

        with show_progress(standing):
            # A task that Ray replays may skip some of its output, so files left incomplete go round again.
            for _ in range(_PASSES):
                for message in _stream(assembly.unfinished, recipe, pools):
                    workload.span_s = time.monotonic() - started
                    if isinstance(message, Report):
                        summary.devices.add(message.device)
                        workload.note_model(message.actor, message.busy_s)
                        for warning in sorted(set(message.warnings) - warned):
                            warned.add(warning)
                            say(f"Warning: {warning}")
                    elif finished := assembly.add(message):
                        workload.decode_s += finished[2].decode_s
                        row = make_row(*finished, recipe.choice)
                        writer.add(row)
                        summary.add(row)
                    writer.flush_if_due()
                if not assembly.unfinished:
                    return
        raise JobError(f"Workers kept losing {count(len(assembly.unfinished), 'file')}. Run the same command again.")


def _check_new_checkpoint(recipe: Recipe, pools: Pools) -> None:
    record = Record(recipe.choice, recipe.precision, bool(pools.model_gpus))
    if recipe.choice.asr != "fused" or record.exists():
        return
    say("This checkpoint is new here: checking the engine against transformers (a few minutes on a CPU).")
    # On a model actor's hardware, and in a process that ends and so frees its memory.
    task = ray.remote(num_cpus=pools.model_cpus, num_gpus=min(1, pools.models_per_gpu), max_calls=1)(check_model)
    require_agreement(recipe.choice, ray.get(task.remote(recipe, pools.threads)))
    record.save()


def _stream(entries: Mapping[int, Entry], recipe: Recipe, pools: Pools) -> Iterator[Message | Report]:
    numbered = list(entries.items())
    per_task = max(1, min(_MAX_FILES_PER_TASK, len(numbered) // (_TASKS_PER_DECODER * pools.max_decoders)))
    dataset = ray.data.from_blocks([pack(numbered[i : i + per_task]) for i in range(0, len(numbered), per_task)])
    context = dataset.context
    context.target_max_block_size = _BLOCK_BYTES
    context.enable_progress_bars = context.print_on_execution_start = False

    calls = _CALLS_PER_GPU_MODEL if pools.model_gpus else _CALLS_PER_CPU_MODEL
    whole_blocks: dict[str, Any] = {"batch_size": None, "batch_format": "pyarrow"}
    dataset = dataset.map_batches(
        DecodeActor,
        fn_constructor_args=[recipe.decode],
        compute=ray.data.ActorPoolStrategy(min_size=pools.decoders, max_size=pools.max_decoders),
        num_cpus=pools.decoder_cpus,
        **whole_blocks,
    ).map_batches(
        ModelActor,
        fn_constructor_args=[recipe, pools],
        compute=ray.data.ActorPoolStrategy(
            size=pools.models,
            max_concurrent_calls_per_actor=calls,
            max_tasks_in_flight_per_actor=calls,
            enable_true_multi_threading=True,
        ),
        num_cpus=pools.model_cpus,
        num_gpus=pools.model_gpus,
        **whole_blocks,
    )
    for block in dataset.iter_batches(prefetch_batches=0, **whole_blocks):
        yield from unpack(block)


@contextmanager
def _plain_ray_failures() -> Iterator[None]:
    """Silences Ray Data's log, and gives a worker's failure as one sentence."""
    logger = logging.getLogger("ray.data")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    except ray.exceptions.RayError as error:
        cause = _first_cause(error)
        if isinstance(cause, UsageError | JobError):
            raise cause from None
        reason = redact(str(cause).strip().rpartition("\n")[2]).rstrip(".")
        raise JobError(
            f"A worker failed ({type(cause).__name__}: {reason}). Finished files are saved; "
            "mend the cause, and the same command does the rest."
        ) from error
    finally:
        logger.setLevel(level)


def _first_cause(error: BaseException) -> BaseException:
    while type(error) not in (UsageError, JobError) and (inner := getattr(error, "cause", None) or error.__cause__):
        error = inner
    return error
