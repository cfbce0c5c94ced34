"""Runs passes over the unfinished files until each has its row, even if workers die."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import ray

from tinyomni.check.verdict import Record, require_agreement
from tinyomni.config import JobConfig
from tinyomni.display import count, say
from tinyomni.errors import JobError
from tinyomni.options import errors_allowed
from tinyomni.pipeline.actors import check_model
from tinyomni.pipeline.assembly import Assembly
from tinyomni.pipeline.circuit_breaker import CircuitBreaker
from tinyomni.pipeline.cluster import await_gpus, check_local_paths, live_nodes
from tinyomni.pipeline.failures import plain_ray_failures
from tinyomni.pipeline.messages import Message, Report
from tinyomni.pipeline.pools import Pools, size_pools
from tinyomni.pipeline.progress import JobProgress, show_progress
from tinyomni.pipeline.session import ray_session, starts_private_ray
from tinyomni.pipeline.stream import stream
from tinyomni.pipeline.summary import Summary, Workload
from tinyomni.records.result import UnitResult
from tinyomni.records.task import FileTask
from tinyomni.records.units import MediaInfo
from tinyomni.rows.row import make_row
from tinyomni.settings import ResolvedSettings
from tinyomni.store.writer import Writer

_MAX_ATTEMPTS = 4
_GPU_IDLE_S, _CPU_IDLE_S = 15.0, 180.0  # without a result, before a lost node is taken to be the reason
_SPARE_DEATHS = 2


class Flow:
    def __init__(
        self, tasks: Sequence[FileTask], settings: ResolvedSettings, job: JobConfig, writer: Writer, summary: Summary
    ) -> None:
        self.settings, self.job, self.writer, self.summary, self.total = settings, job, writer, summary, len(tasks)
        self.is_private = starts_private_ray()
        self.assembly, self.workload, self.started = Assembly(tasks), Workload(1, 1), time.monotonic()
        first_tries = sum(not each.is_retry for each in tasks)
        self.breaker = CircuitBreaker(first_tries, errors_allowed(job.max_errors, first_tries))
        self.attempts: Counter[int] = Counter()  # the passes that have left each file unfinished
        self.warned: set[str] = set()

    def run(self) -> None:
        with (
            ray_session(),
            plain_ray_failures("Finished files are saved; mend the cause, and the same command does the rest"),
        ):
            pools = self._prepare(had_gpus=False)
            say(f"Doing {count(self.total, 'file')} with {pools}.")
            _check_new_checkpoint(self.settings, pools)
            self.summary.workload = self.workload = Workload(pools.decoders, pools.models)
            self.started = time.monotonic()
            with show_progress(self._progress):
                self._pass(pools)
                while self.assembly.unfinished:
                    self._pass(pools := self._prepare(had_gpus=bool(pools.model_gpus)))

    def _prepare(self, had_gpus: bool) -> Pools:
        await_gpus(self.job, self.is_private, had_gpus)
        tasks, choice = self.assembly.unfinished, self.settings.choice
        if not self.is_private and len(tasks) == self.total:
            local = (each.entry.location for each in tasks.values() if each.entry.location.startswith("/"))
            paths = [next(local, ""), *(checkpoint.name for checkpoint in choice.checkpoints)]
            check_local_paths([path for path in paths if path.startswith("/")])
        nodes = [node["Resources"] for node in live_nodes().values()]
        return size_pools(nodes, len(tasks), self.job.gpus, self.job.actors_per_gpu, may_grow=not self.is_private)

    def _pass(self, pools: Pools) -> None:
        """Files come back unfinished if a replayed task skipped some output, or if they were on a dying actor."""
        unfinished = self.assembly.unfinished
        retry_level = max((attempts for file, attempts in self.attempts.items() if file in unfinished), default=0)
        tasks = {file: each for file, each in unfinished.items() if self.attempts[file] == retry_level}
        if retry_level > _MAX_ATTEMPTS:
            raise JobError(f"Workers kept losing {count(len(tasks), 'file')}. Run the same command again.")
        with stream(tasks, self.settings, pools, retry_level) as ticks:
            try:
                attempted = self._follow(ticks, pools, tasks)
            finally:
                self.writer.flush()  # before Ray is stopped, which may take longer than this process has left
        self.attempts.update(file for file in attempted if file in unfinished)
        self.assembly.begin_again()

    def _follow(self, ticks: Iterator[list[Message | Report]], pools: Pools, tasks: Mapping[int, FileTask]) -> set[int]:
        """Returns the files for which this pass counts as an attempt. It leaves early if the pass is stuck."""
        nodes, last_message_at = set(live_nodes()), time.monotonic()
        suspects: list[int] = []
        answered, restarted = 0, set()
        for messages in ticks:
            for message in messages:
                if isinstance(message, Message):
                    self._take(message)
                    continue
                self._note(message)
                answered += message.answered
                suspects += message.suspects
                restarted |= {message.actor} if message.suspects else set()
            self.writer.flush_if_due()
            if len(restarted) > pools.models + _SPARE_DEATHS and len(suspects) > answered:
                return set(suspects)
            if messages:
                last_message_at = time.monotonic()
            elif time.monotonic() - last_message_at > (_GPU_IDLE_S if pools.model_gpus else _CPU_IDLE_S):
                # Ray holds a lost actor's tasks until there is room for it again, which may be never.
                if nodes - (alive := set(live_nodes())):
                    say("A node was lost. Its work goes to the others.")
                    return set(suspects)
                nodes, last_message_at = alive, time.monotonic()
        return set(tasks)

    def _note(self, report: Report) -> None:
        self.summary.devices.add(report.device)
        self.workload.note_model(report.actor, report.busy_s)
        self.workload.span_s = time.monotonic() - self.started
        for warning in sorted(set(report.warnings) - self.warned):
            self.warned.add(warning)
            say(f"Warning: {warning}")

    def _take(self, message: Message) -> None:
        if isinstance(message.body, UnitResult) and message.file in self.assembly.unfinished:
            self.writer.journal.add(self.assembly.unfinished[message.file], message.index, message.body)
        if finished := self.assembly.add(message):
            self._finish(*finished)

    def _finish(self, task: FileTask, results: list[UnitResult], info: MediaInfo) -> None:
        self.workload.decode_s += info.decode_s
        if info.has_changed or (
            task.kept_role and task.old and info.source_version not in (None, task.old.source_version)
        ):
            self.summary.deferred += 1
            return
        row = make_row(task.entry, results, info, self.settings.choice, self.settings.terms.digest)
        self.writer.add(task, row)
        self.summary.add(row)
        self.summary.heard_s += sum(result.length_s for result in results if result.role == "speech")
        self.summary.sent_on_s += sum(result.sent_on_s for result in results)
        if not task.is_retry:
            is_files_fault = not info.is_transient and not any(result.error for result in results)
            self.breaker.note(row["uri"], None if is_files_fault else row["error"])

    def _progress(self) -> JobProgress:
        seconds, files = self.assembly.in_progress()
        done, summary = self.total - len(self.assembly.unfinished), self.summary
        return JobProgress(self.total, done, summary.failed, summary.media_s + seconds, (done + files) / self.total)


def _check_new_checkpoint(settings: ResolvedSettings, pools: Pools) -> None:
    record = Record(settings.choice, settings.precision, bool(pools.model_gpus))
    if not settings.choice.head.uses_backbone or record.exists():
        return
    say("This checkpoint is new here: checking the engine against transformers (a few minutes on a CPU).")
    # On a model actor's hardware, and in a process that ends and so frees its memory.
    task = ray.remote(num_cpus=pools.model_cpus, num_gpus=min(1, pools.models_per_gpu), max_calls=1)(check_model)
    require_agreement(settings.choice, ray.get(task.remote(settings, pools.threads)))
    record.save()
