"""Turns the user's model options into pinned checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass

from tinyomni.errors import UsageError
from tinyomni.model.checkpoint import PROJECTOR_CODE, PROJECTOR_WEIGHTS, Checkpoint
from tinyomni.model.defaults import ALIASES, CAPTION_DEFAULTS, DEFAULT_MODEL, DEFAULT_WHISPER, Asr


@dataclass(frozen=True)
class ModelChoice:
    backbone: Checkpoint
    whisper: Checkpoint
    asr: Asr

    def __str__(self) -> str:
        return f"{self.backbone} + {self.whisper} (asr={self.asr})"

    def download(self) -> None:
        self.backbone.folder()
        self.whisper.folder()


def choose_model(
    model: str,
    *,
    whisper: str = DEFAULT_WHISPER,
    asr: Asr | None = None,
    trust_remote_code: bool = False,
    pinned: Sequence[Checkpoint] = (),
) -> ModelChoice:
    backbone = Checkpoint.resolve(model, pinned)
    if backbone.family not in CAPTION_DEFAULTS:
        raise UsageError(f"{model} is a {backbone.family} model. Give --model a Qwen3.5 or SmolVLM checkpoint.")
    if asr is None:
        asr = "fused" if backbone.has_projector or backbone.name == ALIASES[DEFAULT_MODEL] else "whisper"
    if asr == "fused":
        if missing := [name for name in (PROJECTOR_CODE, PROJECTOR_WEIGHTS) if name not in backbone.files]:
            raise UsageError(f"{model} has no {' or '.join(missing)}, so it cannot hear. Use --asr whisper.")
        if not trust_remote_code:
            raise UsageError(
                f"{model} hears through its own Python file, {backbone.path(PROJECTOR_CODE)}. Read it and pass "
                "--trust-remote-code to run it, or transcribe without it using --asr whisper."
            )
    encoder = Checkpoint.resolve(whisper, pinned)
    if encoder.family != "whisper":
        raise UsageError(f"{whisper} is a {encoder.family} model. Give --whisper a Whisper checkpoint.")
    return ModelChoice(backbone, encoder, asr)
