"""Turns the user's model options into pinned checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass

from tinyomni.errors import UsageError
from tinyomni.model.checkpoint import PROJECTOR_CODE, PROJECTOR_WEIGHTS, Checkpoint
from tinyomni.model.defaults import ALIASES, CAPTION_DEFAULTS, DEFAULT_MODEL, DEFAULT_WHISPER, WINDOW_S, Asr
from tinyomni.model.projector_config import ProjectorConfig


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
    def window_s(self) -> float:
        """A projector loses words in longer speech than it was trained on."""
        own = self.projector
        return float(own.window_s) if own else WINDOW_S[self.asr]

    def download(self) -> None:
        self.backbone.folder()
        self.whisper.folder()


def choose_model(
    model: str,
    *,
    whisper: str | None = None,
    asr: Asr | None = None,
    trust_remote_code: bool = False,
    pinned: Sequence[Checkpoint] = (),
) -> ModelChoice:
    backbone = Checkpoint.resolve(model, pinned)
    if backbone.family not in CAPTION_DEFAULTS:
        raise UsageError(f"{model} is a {backbone.family} model. Give --model a Qwen3.5 or SmolVLM checkpoint.")
    if asr is None:
        asr = "fused" if backbone.has_projector or backbone.name == ALIASES[DEFAULT_MODEL] else "whisper"
    own = ProjectorConfig.of(backbone) if asr == "fused" else None
    if asr == "fused" and own is None:
        if missing := [name for name in (PROJECTOR_CODE, PROJECTOR_WEIGHTS) if name not in backbone.files]:
            raise UsageError(f"{model} has no {' or '.join(missing)}, so it cannot hear. Use --asr whisper.")
        if not trust_remote_code:
            raise UsageError(
                f"{model} hears through its own Python file, {backbone.path(PROJECTOR_CODE)}. Read it and pass "
                "--trust-remote-code to run it, or transcribe without it using --asr whisper."
            )
    whisper = whisper or (own.whisper if own else DEFAULT_WHISPER)
    encoder = Checkpoint.resolve(whisper, pinned)
    if encoder.family != "whisper":
        raise UsageError(f"{whisper} is a {encoder.family} model. Give --whisper a Whisper checkpoint.")
    return ModelChoice(backbone, encoder, asr)
