"""Turns the user's model options into pinned checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass

from tinyomni.errors import UsageError
from tinyomni.model.hub.checkpoint import PROJECTOR_CODE, PROJECTOR_WEIGHTS, Checkpoint
from tinyomni.model.hub.defaults import ALIASES, ASR, FAMILIES, MODEL, WHISPER, Asr, ByCase, for_case
from tinyomni.model.hub.projector_config import ProjectorConfig


@dataclass(frozen=True)
class ModelChoice:
    backbone: Checkpoint
    whisper: Checkpoint
    asr: Asr

    def __str__(self) -> str:
        return f"{self.backbone} + {self.whisper} (asr={self.asr})"

    @property
    def projector(self) -> ProjectorConfig | None:
        """None for Whisper's head, and for a projector that is its publisher's code."""
        return ProjectorConfig.of(self.backbone) if self.asr == "fused" else None

    @property
    def widths(self) -> tuple[int, int]:
        """Of the encoder's features, and of the backbone's embeddings."""
        return self.whisper.settings()["d_model"], self.backbone.settings()["text_config"]["hidden_size"]

    @property
    def checkpoints(self) -> list[Checkpoint]:
        return [self.backbone, self.whisper]


def choose_model(
    model: str,
    *,
    whisper: ByCase[str] = WHISPER,
    asr: ByCase[Asr] = ASR,
    trust_remote_code: bool = False,
    pinned: Sequence[Checkpoint] = (),
) -> ModelChoice:
    backbone = Checkpoint.resolve(model, pinned)
    if backbone.family not in FAMILIES:
        raise UsageError(f"{model} is a {backbone.family} model. Give --model a Qwen3.5 or SmolVLM checkpoint.")
    has_projector = backbone.has_projector or backbone.name == ALIASES[MODEL]
    head: Asr = for_case(asr, "with a projector" if has_projector else "without")
    own = ProjectorConfig.of(backbone) if head == "fused" else None
    if head == "fused" and own is None:
        if missing := [name for name in (PROJECTOR_CODE, PROJECTOR_WEIGHTS) if name not in backbone.files]:
            raise UsageError(f"{model} has no {' or '.join(missing)}, so it cannot hear. Use --asr whisper.")
        if not trust_remote_code:
            raise UsageError(
                f"{model} hears through its own Python file, {backbone.path(PROJECTOR_CODE)}. Read it and pass "
                "--trust-remote-code to run it, or transcribe without it using --asr whisper."
            )
    whisper = own.whisper if own and isinstance(whisper, dict) else for_case(whisper, head)
    encoder = Checkpoint.resolve(whisper, pinned)
    if encoder.family != "whisper":
        raise UsageError(f"{whisper} is a {encoder.family} model. Give --whisper a Whisper checkpoint.")
    return ModelChoice(backbone, encoder, head)
