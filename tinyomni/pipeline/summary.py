"""What a run did."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from tinyomni.display import clock, count, printable

_EXAMPLES = 3
_LIMITING_SHARE = 0.5


@dataclass
class Workload:
    """How busy the two pools were."""

    decoders: int
    models: int
    span_s: float = 0.0  # from starting the actors to the last result
    decode_s: float = 0.0
    model_s_by_actor: dict[str, float] = field(default_factory=dict)

    @property
    def model_s(self) -> float:
        return sum(self.model_s_by_actor.values())

    def note_model(self, actor: str, busy_s: float) -> None:
        self.model_s_by_actor[actor] = max(busy_s, self.model_s_by_actor.get(actor, 0))

    def __str__(self) -> str:
        model = min(1, self.model_s / self.models / self.span_s)
        decode = min(1, self.decode_s / self.decoders / self.span_s)
        stage = "the model" if model >= decode else "reading and decoding"
        if max(model, decode) < _LIMITING_SHARE:
            stage = "start-up and waiting"
        return (
            f"Limited by {stage}: model actors were {model:.0%} busy, decoders {decode:.0%}. "
            f"One model actor needs {max(0.01, self.decode_s / self.model_s):,.2f} decode cores."
        )


@dataclass
class Summary:
    out: str
    model: str
    ok: int = 0
    partial: int = 0
    failed: int = 0
    already_done: int = 0  # inputs that had a row before this run
    failed_before: int = 0  # those of them whose row is an error, or partial
    deferred: int = 0  # files that changed while they were read, and are left for the next run
    pruned: int = 0
    planned: dict[str, int] = field(default_factory=dict)  # files to do, by reason
    preview: list[str] | None = None  # what a dry run found
    media_s: float = 0.0
    heard_s: float = 0.0  # of sound that the speech head was given
    sent_on_s: float = 0.0  # of that, to the cascade's Whisper
    is_cascade: bool = False
    elapsed_s: float = 0.0
    too_many_errors: bool = False
    devices: set[str] = field(default_factory=set)
    workload: Workload | None = None
    flags: Counter[str] = field(default_factory=Counter)  # files with each flag
    first_errors: list[str] = field(default_factory=list)

    @property
    def files(self) -> int:
        return self.ok + self.partial + self.failed

    def add(self, row: dict[str, Any]) -> None:
        self.ok += row["status"] == "ok"
        self.partial += row["status"] == "partial"
        self.failed += row["status"] == "error"
        self.media_s += row["duration_s"] or 0
        self.flags.update(row["flags"])
        if row["error"] and len(self.first_errors) < _EXAMPLES:
            self.first_errors.append(f"{row['uri']}: {row['error']}")

    def __str__(self) -> str:
        lines = list(self.preview or [])
        if self.files:
            tally = f"{self.ok:,} ok, {self.partial:,} partial, {self.failed:,} failed"
            lines.append(f"Did {count(self.files, 'file')} in {clock(self.elapsed_s)}: {tally}.")
            if self.media_s:
                rate = self.media_s / self.elapsed_s
                lines.append(f"Media: {clock(self.media_s)}, at {rate:,.1f}× real time with start-up.")
            lines.append(f"Model: {self.model}" + (f" on {', '.join(sorted(self.devices))}" if self.devices else ""))
            if self.is_cascade and self.heard_s:
                lines.append(f"Sent on to Whisper: {self.sent_on_s / self.heard_s:.0%} of the seconds that were heard.")
            if self.workload and self.workload.model_s:
                lines.append(str(self.workload))
        if self.already_done:
            retry = f"; --retry-failed redoes the {self.failed_before:,} with errors" if self.failed_before else ""
            lines.append(f"Already done: {count(self.already_done, 'file')}{retry}.")
        if self.deferred:
            lines.append(f"Left for the next run: {count(self.deferred, 'file')} that changed while being read.")
        if self.pruned:
            lines.append(f"Removed the rows of {count(self.pruned, 'vanished file')}.")
        if self.flags:
            lines.append("Flagged: " + ", ".join(f"{files:,} {flag}" for flag, files in self.flags.most_common()))
        lines += [f"Error: {error}" for error in self.first_errors]
        if self.too_many_errors:
            lines.append("More files failed than --max-errors allows. The `error` column gives each cause.")
        return "\n".join(map(printable, [*lines, f"Results: {self.out}"]))
