"""projector.json, which says all that running a projector takes, so that a checkpoint needs no code."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tinyomni.errors import UsageError
from tinyomni.model.hub.checkpoint import OWN_PROJECTOR_CONFIG, Checkpoint

_FORMAT = 1


@dataclass(frozen=True)
class ProjectorConfig:
    layers: list[dict[str, Any]]  # in order: each has a "type", and the arguments of that layer
    drops_padding: bool  # only the frames with sound become tokens
    thin_padding: bool  # it was trained on an encoder that thins the padding
    longest_speech_s: float
    window_s: float  # the longest that it was trained on often enough to be trusted with
    whisper: str  # the encoder that it was trained on
    encoder_digest: str

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "ProjectorConfig | None":
        if not (stored := checkpoint.settings(OWN_PROJECTOR_CONFIG)):
            return None
        try:
            if stored.pop("format") > _FORMAT:
                raise UsageError(f"{checkpoint.name} was written by a newer release. Upgrade tinyomni.")
            return cls(**stored)
        except (KeyError, TypeError) as error:
            raise UsageError(f"{OWN_PROJECTOR_CONFIG} of {checkpoint.name} is damaged ({error}).") from None

    def save(self, folder: Path) -> None:
        (folder / OWN_PROJECTOR_CONFIG).write_text(json.dumps({"format": _FORMAT} | asdict(self), indent=1))
