"""The options of `tinyomni train`."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from tinyomni.config import Location
from tinyomni.model.defaults import DEFAULT_MODEL

Phase = Literal["align", "sft", "grpo"]


class Schedule(NamedTuple):
    learning_rate: float
    batch_size: int
    epochs: int


_SCHEDULES = {"align": Schedule(4e-3, 8, 5), "sft": Schedule(2e-4, 8, 2), "grpo": Schedule(2e-5, 4, 1)}
# A stopped training may go on under other values of these.
_FREE_ON_RESUMING = {"out", "cache", "save_every", "judge", "storage_options", "trust_remote_code"}


class TrainConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    phase: Phase
    manifest: Location
    out: Location
    base: Location = DEFAULT_MODEL
    whisper: Location | None = None
    trust_remote_code: bool = False
    root: Location | None = None
    validation: Location | None = None
    cache: Location | None = None
    steps: int | None = Field(None, ge=1, le=10**7)
    batch_size: int | None = Field(None, ge=1, le=4096)
    learning_rate: float | None = Field(None, gt=0, le=1)
    seed: int = Field(0, ge=0, lt=2**32)
    save_every: int = Field(100, ge=1)
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    storage_options: dict[str, Any] = Field({}, repr=False)
    shape: Literal["compact", "card"] | None = None
    stack: int | None = Field(None, ge=1, le=8)
    hidden: int | None = Field(None, ge=16, le=16384)
    judge: str | None = Field(None, pattern=r"^https?://", repr=False)
    judge_model: str | None = None
    max_caption_tokens: int = Field(200, ge=1, le=2048)

    @property
    def schedule(self) -> Schedule:
        usual = _SCHEDULES[self.phase]
        return Schedule(self.learning_rate or usual.learning_rate, self.batch_size or usual.batch_size, usual.epochs)

    def fixed(self) -> dict[str, Any]:
        """What decides the result, but for the locations, which stand for their contents."""
        return self.model_dump(exclude=_FREE_ON_RESUMING | {"manifest", "validation", "root", "base", "whisper"})
