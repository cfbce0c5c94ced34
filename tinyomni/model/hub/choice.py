"""Turns the user's model options into pinned checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass

from tinyomni.errors import UsageError
from tinyomni.model.hub.checkpoint import PROJECTOR_CODE, PROJECTOR_WEIGHTS, Checkpoint
from tinyomni.model.hub.defaults import ALIASES, ASR, FAMILIES, MODEL, PARAKEET, WHISPER, Asr, ByCase, for_case
from tinyomni.model.hub.projector_config import ProjectorConfig
from tinyomni.model.hub.speech_heads import FIRST_HEADS, SpeechHead
from tinyomni.records.request import Features


@dataclass(frozen=True)
class ModelChoice:
    backbone: Checkpoint
    whisper: Checkpoint
    asr: Asr
    parakeet: Checkpoint | None = None

    @property
    def head(self) -> SpeechHead:
        """The one that hears each window first."""
        return FIRST_HEADS[self.asr]

    def __str__(self) -> str:
        return f"{' + '.join(map(str, self.checkpoints))} (asr={self.asr})"

    @property
    def projector(self) -> ProjectorConfig | None:
        """None for Whisper's head, and for a projector that is its publisher's code."""
        return ProjectorConfig.of(self.backbone) if self.head.uses_backbone else None

    @property
    def widths(self) -> tuple[int, int]:
        """Of the encoder's features, and of the backbone's embeddings."""
        return self.whisper.settings()["d_model"], self.backbone.settings()["text_config"]["hidden_size"]

    @property
    def checkpoints(self) -> list[Checkpoint]:
        return [each for each in (self.backbone, self.parakeet, self.whisper) if each]

    @property
    def mel_bins(self) -> dict[Features, int]:
        bins: dict[Features, int] = {"whisper": self.whisper.settings()["num_mel_bins"]}
        if self.parakeet:
            bins["parakeet"] = self.parakeet.settings()["encoder_config"]["num_mel_bins"]
        return bins


def is_meant_to_hear(backbone: Checkpoint) -> bool:
    """The default model's projector may be missing from a damaged copy, which must not pass for a plain backbone."""
    return backbone.has_projector or backbone.name == ALIASES[MODEL]


def choose_model(
    model: str,
    *,
    whisper: ByCase[str] = WHISPER,
    asr: ByCase[Asr] = ASR,
    parakeet: str = PARAKEET,
    opinion_asr: Asr | None = None,
    trust_remote_code: bool = False,
    pinned: Sequence[Checkpoint] = (),
) -> ModelChoice:
    backbone = Checkpoint.resolve(model, pinned)
    if backbone.family not in FAMILIES:
        raise UsageError(f"{model} is a {backbone.family} model. Give --model a Qwen3.5 or SmolVLM checkpoint.")
    head: Asr = for_case(asr, "with a projector" if is_meant_to_hear(backbone) else "without")
    own = ProjectorConfig.of(backbone) if head == "fused" else None
    if head == "fused" and own is None:
        if missing := [name for name in (PROJECTOR_CODE, PROJECTOR_WEIGHTS) if name not in backbone.files]:
            raise UsageError(f"{model} has no {' or '.join(missing)}, so it cannot hear. Use --asr whisper.")
        if not trust_remote_code:
            raise UsageError(
                f"{model} hears through its own Python file, {backbone.path(PROJECTOR_CODE)}. Read it and pass "
                "--trust-remote-code to run it, or transcribe without it using --asr whisper."
            )
    case = "cascade for lite" if head == "cascade" and backbone.family == "smolvlm" else head
    whisper = own.whisper if own and isinstance(whisper, dict) else for_case(whisper, case)
    encoder = Checkpoint.resolve(whisper, pinned)
    if encoder.family != "whisper":
        raise UsageError(f"{whisper} is a {encoder.family} model. Give --whisper a Whisper checkpoint.")
    transducer = Checkpoint.resolve(parakeet, pinned) if "cascade" in (head, opinion_asr) else None
    if transducer and transducer.family != "parakeet_tdt":
        raise UsageError(f"{parakeet} is a {transducer.family} model. Give --parakeet a Parakeet TDT checkpoint.")
    return ModelChoice(backbone, encoder, head, transducer)
