"""Maps blocks of CPU work over a pool of Ray Data actors."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
import ray.data

from tinyomni.display import Progress, say
from tinyomni.pipeline.cluster import check_local_paths
from tinyomni.pipeline.failures import plain_ray_failures
from tinyomni.pipeline.session import ray_session, starts_private_ray

Worker = Callable[[pa.Table], pa.Table]
MapOnActors = Callable[[str, Callable[[], Worker], Sequence[pa.Table]], pa.Table]

_AWAITED_ACTORS = 64  # asked of an autoscaler, beyond the cores that are up


@contextmanager
def actor_session(locations: Sequence[str]) -> Iterator[MapOnActors]:
    """`locations` are some that every worker must reach."""
    is_private = starts_private_ray()
    with ray_session(), plain_ray_failures("Mend the cause, and run the same command"):
        check_local_paths([location for location in locations if location.startswith("/")])
        yield partial(map_on_actors, 0 if is_private else _AWAITED_ACTORS)


def map_on_actors(awaited: int, action: str, make_worker: Callable[[], Worker], blocks: Sequence[pa.Table]) -> pa.Table:
    cores = max(1, int(ray.cluster_resources().get("CPU", 0)))
    pool = ray.data.ActorPoolStrategy(
        min_size=1, initial_size=min(cores, len(blocks)), max_size=min(cores + awaited, len(blocks))
    )
    dataset = ray.data.from_blocks(list(blocks))
    dataset.context.enable_progress_bars = dataset.context.print_on_execution_start = False
    dataset.context.execution_no_progress_timeout_s = -1  # one block may be a hundred hours of video
    dataset = dataset.map_batches(
        _Actor, fn_constructor_args=[make_worker], compute=pool, num_cpus=1, batch_size=None, batch_format="pyarrow"
    )
    say(f"{action} {sum(map(len, blocks)):,} samples.")
    results, progress = [], Progress(f"{action} block", len(blocks))
    for result in dataset.iter_batches(prefetch_batches=0, batch_size=None, batch_format="pyarrow"):
        results.append(result)
        progress.note(len(results))
    return pa.concat_tables(results)


class _Actor:
    def __init__(self, make_worker: Callable[[], Worker]) -> None:
        self.worker = make_worker()

    def __call__(self, block: pa.Table) -> pa.Table:
        return self.worker(block)
