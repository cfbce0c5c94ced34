"""The outcome of a comparison, and the record that spares a checkpoint a second one."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from huggingface_hub.constants import HF_ASSETS_CACHE

import tinyomni
from tinyomni.errors import JobError
from tinyomni.model.hub.choice import ModelChoice
from tinyomni.model.hub.defaults import Precision

INT8_LOGITS = "int8 logits"


@dataclass(frozen=True)
class Finding:
    sample: str
    aspect: str
    difference: float
    limit: float

    @property
    def agrees(self) -> bool:
        return self.difference <= self.limit  # false for NaN


def require_agreement(choice: ModelChoice, findings: Sequence[Finding]) -> None:
    if {finding.aspect for finding in findings if not finding.agrees} == {INT8_LOGITS}:
        raise JobError(f"int8 changes the output of {choice.backbone} too much. Leave out --precision int8.")
    if wrong := [f"{finding.sample}: {finding.aspect}" for finding in findings if not finding.agrees]:
        raise JobError(
            f"The engine and transformers disagree on {choice} ({'; '.join(wrong)}), so its results "
            "could be wrong. Do not use this checkpoint; `tinyomni check-model` prints the figures for a bug report."
        )


class Record:
    """A pass holds for the same weights, libraries, precision and kind of device."""

    def __init__(self, choice: ModelChoice, precision: Precision, on_gpu: bool) -> None:
        libraries = (tinyomni.__version__, version("torch"), version("transformers"))
        key = repr((*(each.revision for each in choice.checkpoints), choice.asr, precision, on_gpu, libraries))
        self.path = Path(HF_ASSETS_CACHE, "tinyomni", "checked", hashlib.sha256(key.encode()).hexdigest())

    def exists(self) -> bool:
        return self.path.exists()

    def save(self) -> None:
        with suppress(OSError):  # with a read-only cache, the next run checks again
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch()
