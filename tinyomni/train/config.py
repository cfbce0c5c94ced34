"""The options of `tinyomni train`."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from tinyomni.model.hub.defaults import MODEL
from tinyomni.options import Location, Options, StorageOptions, option

Phase = Literal["align", "sft", "grpo"]


class Schedule(NamedTuple):
    learning_rate: float
    batch_size: int
    epochs: int


_SCHEDULES = {"align": Schedule(4e-3, 8, 5), "sft": Schedule(2e-4, 8, 2), "grpo": Schedule(2e-5, 4, 1)}
# A stopped training may go on under other values of these.
_FREE_ON_RESUMING = {"out", "cache", "save_every", "judge", "storage_options", "trust_remote_code"}


class OnlyIn:
    """The phases that have this option's flag. One YAML file may still serve all three."""

    def __init__(self, *phases: Phase) -> None:
        self.phases = phases


_ALIGN, _GRPO = OnlyIn("align"), OnlyIn("grpo")


class TrainConfig(Options):
    phase: Phase
    manifest: Location = option(..., "Rows with text or captions, or an sft export.", None, metavar="MANIFEST")
    out: Location = option(..., "A new folder for the model.", "Job", metavar="DIR")
    root: Location | None = option(None, "Where a manifest's relative paths start.", "Job", "its folder")
    validation: Location | None = option(None, "A manifest to score on.", "Job", "5%, up to 200 rows", "FILE")
    cache: Location | None = option(None, "Keep the encoded examples here for later trainings.", "Job", metavar="DIR")
    storage_options: StorageOptions = Field({})

    base: Location = option(MODEL, "What to start from: a name, a hub id or a folder.", "Model")
    whisper: Location | None = option(None, "The Whisper checkpoint.", "Model", "as for `run`")
    trust_remote_code: Annotated[bool, OnlyIn("sft", "grpo")] = option(
        False, "Run the model's audio_projector.py.", "Model"
    )
    precision: Literal["auto", "fp32", "bf16"] = option("auto", "Of the frozen weights.", "Model")

    steps: int | None = option(None, "Optimizer steps.", "Schedule", "5, 2 or 1 epochs; 100 or more", ge=1, le=10**7)
    batch_size: int | None = option(None, "Examples in a step, on each GPU.", "Schedule", "8; grpo: 4", ge=1, le=4096)
    learning_rate: float | None = option(None, "The highest rate.", "Schedule", "4e-3, 2e-4 or 2e-5", gt=0, le=1)
    seed: int = option(0, "For initial weights, order and sampling.", "Schedule", ge=0, lt=2**32)
    save_every: int = option(100, "Steps between checkpoints.", "Schedule", ge=1)

    shape: Annotated[Literal["compact", "card"] | None, _ALIGN] = option(
        None, "`card` is the model card's.", "Projector", "compact"
    )
    stack: Annotated[int | None, _ALIGN] = option(
        None, "Frames of 20 ms in a compact token.", "Projector", "8", ge=1, le=8
    )
    hidden: Annotated[int | None, _ALIGN] = option(
        None, "The hidden width.", "Projector", "1024; card: 2048", ge=16, le=16384
    )

    judge: Annotated[str | None, _GRPO] = option(
        None, "An OpenAI-compatible endpoint.", "Rewards", metavar="URL", pattern=r"^https?://", repr=False
    )
    judge_model: Annotated[str | None, _GRPO] = option(None, "The model there that judges hallucination.", "Rewards")
    max_caption_tokens: Annotated[int, _GRPO] = option(200, "For each sampled caption.", "Rewards", ge=1, le=2048)

    @property
    def schedule(self) -> Schedule:
        usual = _SCHEDULES[self.phase]
        return Schedule(self.learning_rate or usual.learning_rate, self.batch_size or usual.batch_size, usual.epochs)

    def fixed(self) -> dict[str, Any]:
        """What decides the result, but for the locations, which stand for their contents."""
        return self.model_dump(exclude=_FREE_ON_RESUMING | {"manifest", "validation", "root", "base", "whisper"})
