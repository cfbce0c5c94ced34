"""The network from Whisper's features to the backbone's embeddings: built from its config, or the publisher's."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from tinyomni.errors import UsageError
from tinyomni.model.hub.checkpoint import OWN_PROJECTOR_WEIGHTS, Checkpoint
from tinyomni.model.hub.choice import ModelChoice
from tinyomni.model.hub.projector_config import ProjectorConfig
from tinyomni.model.speech.published import load_published
from tinyomni.records.request import Speech

_HIDDEN_WIDTHS = {"compact": 1024, "card": 2048}
_SHORTEST_WINDOW_S, _WINDOW_PERCENTILE = 2, 95
_COMPACT_STACK = 8  # frames of 20 ms, which makes 6.25 tokens a second
_COMPACT_FRAME_WIDTH = 128  # narrowed before stacking, or the first matrix would dwarf the rest


class Stack(nn.Module):
    """Sets neighbouring frames side by side. The last token is filled up with zeros."""

    def __init__(self, frames: int) -> None:
        super().__init__()
        self.frames = frames

    def forward(self, x: Tensor) -> Tensor:
        return F.pad(x, (0, 0, 0, -len(x) % self.frames)).reshape(-1, self.frames * x.shape[1])


class Pool(Stack):
    def forward(self, x: Tensor) -> Tensor:
        return x.unfold(0, self.frames, self.frames).mean(-1)


_LAYERS: dict[str, Callable[..., nn.Module]] = {
    "linear": nn.Linear, "layer_norm": nn.LayerNorm, "rms_norm": nn.RMSNorm, "gelu": nn.GELU, "silu": nn.SiLU,
    "relu": nn.ReLU, "stack": Stack, "pool": Pool,
}  # fmt: skip


class Projector(nn.Module):
    def __init__(self, spec: ProjectorConfig) -> None:
        super().__init__()
        self.spec = spec
        self.layers = nn.Sequential(*(_layer(**layer) for layer in spec.layers))

    def forward(self, windows: Sequence[Tensor]) -> list[Tensor]:
        """Each window's [frames, width] → [tokens, the backbone's width]."""
        return [self.layers(features.float()) for features in windows]

    def heard(self, features: Tensor, window: Speech) -> Tensor:
        """Those of the encoder's frames that it takes."""
        return features[: window.mel.shape[1] // 2] if self.spec.drops_padding else features

    def note_training(self, lengths_s: Sequence[float]) -> None:
        """One long clip among short ones teaches nothing about long windows."""
        usual_s = math.ceil(np.percentile(lengths_s, _WINDOW_PERCENTILE, method="higher"))
        longest_s = max(self.spec.longest_speech_s, round(max(lengths_s), 2))
        self.spec = replace(self.spec, longest_speech_s=longest_s, window_s=max(self.spec.window_s, usual_s))

    def save(self, folder: Path) -> None:
        self.spec.save(folder)
        save_file(self.layers.state_dict(), folder / OWN_PROJECTOR_WEIGHTS)


def _layer(type: str, **arguments: Any) -> nn.Module:
    return _LAYERS[type](**arguments)


def new_projector(choice: ModelChoice, shape: str, stack: int | None = None, hidden: int | None = None) -> Projector:
    """With random weights. Its last norm keeps tokens at the scale of the embeddings."""
    (whisper_width, backbone_width), is_compact = choice.widths, shape == "compact"
    stack, hidden = stack or _COMPACT_STACK, hidden or _HIDDEN_WIDTHS[shape]

    def linear(inputs: int, outputs: int) -> dict[str, Any]:
        return {"type": "linear", "in_features": inputs, "out_features": outputs}

    def norm(width: int) -> dict[str, Any]:
        return {"type": "layer_norm", "normalized_shape": width}

    first = [linear(whisper_width, hidden)]
    if is_compact:
        narrow = _COMPACT_FRAME_WIDTH
        first = [linear(whisper_width, narrow), {"type": "stack", "frames": stack}, linear(stack * narrow, hidden)]
    layers = [norm(whisper_width), *first, {"type": "gelu"}, linear(hidden, backbone_width), norm(backbone_width)]
    encoder = (choice.whisper.address, encoder_digest(choice.whisper))
    return Projector(ProjectorConfig(layers, is_compact, is_compact, 0, _SHORTEST_WINDOW_S, *encoder))


def load_own(choice: ModelChoice) -> Projector:
    config, name = choice.projector, choice.backbone.name
    assert config is not None
    if config.encoder_digest != encoder_digest(choice.whisper):
        raise UsageError(
            f"The projector of {name} was trained on the encoder of {config.whisper}, and {choice.whisper.name} "
            "is another. Give --whisper that one, or a copy of it."
        )
    try:
        projector = Projector(config)
        projector.layers.load_state_dict(load_file(choice.backbone.path(OWN_PROJECTOR_WEIGHTS)))
    except Exception as error:
        cause = " ".join(str(error).split())
        raise UsageError(f"The projector of {name} does not load ({cause}). Fetch the model again.") from error
    return projector.eval().requires_grad_(False)


def load_projection(choice: ModelChoice, device: torch.device) -> Callable[[Tensor, Speech], Tensor]:
    """From a window's features [1500, width] to its tokens, in float32."""
    if choice.projector is not None:
        own = load_own(choice).to(device)
        return lambda features, window: own([own.heard(features, window)])[0]
    published = load_published(choice.backbone, *choice.widths).to(device)
    # One window at a time, as on the model card: the class is not ours, and may not batch.
    return lambda features, _: published(features[None].float())[0]


def encoder_digest(whisper: Checkpoint) -> str:
    """Tells encoders apart by their weights, wherever they are kept. Another of the same width would give nonsense."""
    digests = []
    for name in (name for name in whisper.files if name.endswith(".safetensors")):
        with safe_open(whisper.path(name), "pt") as file:
            weights = (file.get_tensor(key) for key in file.keys() if key.startswith("model.encoder."))  # noqa: SIM118
            digests += [hashlib.sha256(weight.half().numpy().tobytes()).digest() for weight in weights]
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:40]
