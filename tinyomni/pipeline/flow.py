"""Sends files round until each has its row, whatever becomes of the workers."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import ray

from tinyomni.check.verdict import Record, require_agreement
from tinyomni.config import JobConfig
from tinyomni.display import count, say
from tinyomni.errors import JobError
from tinyomni.media.units import Closing
from tinyomni.pipeline.actors import check_model
from tinyomni.pipeline.assembly import Assembly
from tinyomni.pipeline.breaker import Breaker
from tinyomni.pipeline.cluster import await_gpus, check_local_paths, live_nodes
from tinyomni.pipeline.failures import plain_ray_failures
from tinyomni.pipeline.messages import Message, Report
from tinyomni.pipeline.pools import Pools, size_pools
from tinyomni.pipeline.progress import Standing, show_progress
from tinyomni.pipeline.rows import make_row
from tinyomni.pipeline.session import joins_cluster, ray_session
from tinyomni.pipeline.stream import stream
from tinyomni.recipe import Recipe
from tinyomni.store.writer import Writer
from tinyomni.summary import Summary, Workload
from tinyomni.work import Answer, Work

_MOST_SETBACKS = 4
_GPU_IDLE_S, _CPU_IDLE_S = 15.0, 180.0  # without a result, before a lost node is taken to be the reason
_SPARE_DEATHS = 2


class Flow:
    def __init__(self, work: Sequence[Work], recipe: Recipe, job: JobConfig, writer: Writer, summary: Summary) -> None:
        self.recipe, self.job, self.writer, self.summary, self.total = recipe, job, writer, summary, len(work)
        self.is_private = not (joins_cluster() or ray.is_initialized())
        self.assembly, self.workload, self.started = Assembly(work), Workload(1, 1), time.monotonic()
        self.breaker = Breaker(first_tries := sum(not each.is_retry for each in work), job.errors_allowed(first_tries))
        self.setbacks: Counter[int] = Counter()  # the passes that have left each file unfinished
        self.warned: set[str] = set()

    def run(self) -> None:
        with (
            ray_session(),
            plain_ray_failures("Finished files are saved; mend the cause, and the same command does the rest"),
        ):
            pools = self._prepare(had_gpus=False)
            say(f"Doing {count(self.total, 'file')} with {pools}.")
            _check_new_checkpoint(self.recipe, pools)
            self.summary.workload = self.workload = Workload(pools.decoders, pools.models)
            self.started = time.monotonic()
            with show_progress(self._standing):
                self._pass(pools)
                while self.assembly.unfinished:
                    self._pass(pools := self._prepare(had_gpus=bool(pools.model_gpus)))

    def _prepare(self, had_gpus: bool) -> Pools:
        await_gpus(self.job, self.is_private, had_gpus)
        work, choice = self.assembly.unfinished, self.recipe.choice
        if not self.is_private and len(work) == self.total:
            local = (each.entry.location for each in work.values() if each.entry.location.startswith("/"))
            paths = [next(local, ""), choice.backbone.name, choice.whisper.name]
            check_local_paths([path for path in paths if path.startswith("/")])
        nodes = [node["Resources"] for node in live_nodes().values()]
        return size_pools(nodes, len(work), self.job.gpus, self.job.actors_per_gpu, may_grow=not self.is_private)

    def _pass(self, pools: Pools) -> None:
        """Files come back unfinished if a replayed task skipped some output, or if they were on a dying actor."""
        unfinished = self.assembly.unfinished
        caution = max((setbacks for file, setbacks in self.setbacks.items() if file in unfinished), default=0)
        work = {file: each for file, each in unfinished.items() if self.setbacks[file] == caution}
        if caution > _MOST_SETBACKS:
            raise JobError(f"Workers kept losing {count(len(work), 'file')}. Run the same command again.")
        with stream(work, self.recipe, pools, caution) as ticks:
            try:
                at_fault = self._follow(ticks, pools, work)
            finally:
                self.writer.flush()  # before Ray is stopped, which may take longer than this process has left
        self.setbacks.update(file for file in at_fault if file in unfinished)
        self.assembly.begin_again()

    def _follow(self, ticks: Iterator[list[Message | Report]], pools: Pools, work: Mapping[int, Work]) -> set[int]:
        """Returns the files that had their chance. It leaves early if the pass can get no further."""
        nodes, heard_at = set(live_nodes()), time.monotonic()
        suspects: list[int] = []
        answered, reborn = 0, set()
        for messages in ticks:
            for message in messages:
                if isinstance(message, Message):
                    self._take(message)
                    continue
                self._note(message)
                answered += message.answered
                suspects += message.suspects
                reborn |= {message.actor} if message.suspects else set()
            self.writer.flush_if_due()
            if len(reborn) > pools.models + _SPARE_DEATHS and len(suspects) > answered:
                return set(suspects)
            if messages:
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > (_GPU_IDLE_S if pools.model_gpus else _CPU_IDLE_S):
                # Ray holds a lost actor's tasks until there is room for it again, which may be never.
                if nodes - (alive := set(live_nodes())):
                    say("A node was lost. Its work goes to the others.")
                    return set(suspects)
                nodes, heard_at = alive, time.monotonic()
        return set(work)

    def _note(self, report: Report) -> None:
        self.summary.devices.add(report.device)
        self.workload.note_model(report.actor, report.busy_s)
        self.workload.span_s = time.monotonic() - self.started
        for warning in sorted(set(report.warnings) - self.warned):
            self.warned.add(warning)
            say(f"Warning: {warning}")

    def _take(self, message: Message) -> None:
        if isinstance(message.body, Answer) and message.file in self.assembly.unfinished:
            self.writer.journal.add(self.assembly.unfinished[message.file], message.index, message.body)
        if finished := self.assembly.add(message):
            self._finish(*finished)

    def _finish(self, work: Work, answers: list[Answer], closing: Closing) -> None:
        self.workload.decode_s += closing.decode_s
        if closing.has_changed or (
            work.kept_role and work.old and closing.source_version not in (None, work.old.source_version)
        ):
            self.summary.deferred += 1
            return
        row = make_row(work.entry, answers, closing, self.recipe.choice)
        self.writer.add(work, row)
        self.summary.add(row)
        if not work.is_retry:
            is_files_fault = not closing.is_transient and not any(answer.result.error for answer in answers)
            self.breaker.note(row["uri"], None if is_files_fault else row["error"])

    def _standing(self) -> Standing:
        seconds, files = self.assembly.in_progress()
        done, summary = self.total - len(self.assembly.unfinished), self.summary
        return Standing(self.total, done, summary.failed, summary.media_s + seconds, (done + files) / self.total)


def _check_new_checkpoint(recipe: Recipe, pools: Pools) -> None:
    record = Record(recipe.choice, recipe.precision, bool(pools.model_gpus))
    if recipe.choice.asr != "fused" or record.exists():
        return
    say("This checkpoint is new here: checking the engine against transformers (a few minutes on a CPU).")
    # On a model actor's hardware, and in a process that ends and so frees its memory.
    task = ray.remote(num_cpus=pools.model_cpus, num_gpus=min(1, pools.models_per_gpu), max_calls=1)(check_model)
    require_agreement(recipe.choice, ray.get(task.remote(recipe, pools.threads)))
    record.save()
