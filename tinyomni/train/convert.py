"""Turns a published projector, which is Python code, into layers and weights, and checks that they do the same."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from tinyomni.check.samples import make_sound
from tinyomni.errors import UsageError
from tinyomni.media.audio.mel import log_mel
from tinyomni.model.heads import Heads
from tinyomni.model.hub.choice import ModelChoice
from tinyomni.model.hub.defaults import WINDOW_S
from tinyomni.model.hub.projector_config import ProjectorConfig
from tinyomni.model.loading import quiet_transformers
from tinyomni.model.nn.placement import Placement
from tinyomni.model.speech.projector import Projector, encoder_digest
from tinyomni.model.speech.published import load_published
from tinyomni.records.request import Speech
from tinyomni.train.card import write_card
from tinyomni.train.workspace import Workspace

_LIMIT = 1e-5  # of the largest difference, as a share of the largest value


def convert(choice: ModelChoice, workspace: Workspace) -> dict[str, Any]:
    quiet_transformers()
    projector, difference = converted(choice)
    workspace.stage(choice.backbone, hears=True)
    projector.save(folder := workspace.begin_result(with_weights=True))
    record = {"phase": "convert", "base": choice.backbone.address, "encoder": projector.spec.whisper}
    write_card(folder, facts := record | {"largest_difference": difference})
    workspace.publish()
    return facts


def converted(choice: ModelChoice) -> tuple[Projector, float]:
    """The projector, and its greatest difference from the original."""
    original = load_published(choice.backbone, *choice.widths)
    bins, on = choice.whisper.settings()["num_mel_bins"], Placement(torch.device("cpu"), torch.float32)
    with torch.no_grad():
        trials = Heads(choice, on).encoder([Speech(log_mel(make_sound(s, s), bins)) for s in (2, 30)])
        trials += [scale * torch.randn(trials[0].shape) for scale in (0.01, 30)]  # would show a clamp or another eps
        with _Recorder(trials[0]) as recorder:
            recorder.reach(original(trials[0][None]))
        facts = (WINDOW_S["fused"], WINDOW_S["fused"], choice.whisper.address, encoder_digest(choice.whisper))
        projector = Projector(ProjectorConfig(recorder.layers, False, False, *facts))
        projector.layers.load_state_dict(recorder.weights)
        difference = max(_difference(projector, original, features) for features in trials)
    if not difference <= _LIMIT:
        raise UsageError(
            f"The projector of {choice.backbone.name} is not a plain chain of linear layers, norms, activations and "
            "pooling, so it cannot be converted. Run it with --trust-remote-code, or train another with `train align`."
        )
    return projector.eval().requires_grad_(False), difference


def _difference(ours: Projector, original: torch.nn.Module, features: Tensor) -> float:
    truth = original(features[None])[0]
    try:
        (result,) = ours([features])
    except RuntimeError:
        return torch.inf
    share = (result - truth).abs().max() / truth.abs().max() if result.shape == truth.shape else torch.tensor(torch.inf)
    return float(share.nan_to_num(torch.inf))


class _Recorder(TorchFunctionMode):
    """Notes the layers that a forward pass calls. What lies between them is guessed from shapes, and checked later."""

    def __init__(self, features: Tensor) -> None:
        self.layers: list[dict[str, Any]] = []
        self.weights: dict[str, Tensor] = {}
        self.frames, self.width = features.shape

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name, named = func(*args, **(kwargs or {})), getattr(func, "__name__", ""), kwargs or {}
        if name == "linear":
            weight, bias = args[1], args[2] if args[2:] else named.get("bias")
            sizes = {"in_features": weight.shape[1], "out_features": len(weight), "bias": bias is not None}
            self._add(name, args[0], sizes, weight=weight, bias=bias)
            self.width = len(weight)
        elif name in ("layer_norm", "rms_norm"):
            weight, bias = named.get("weight"), named.get("bias")
            arguments = {"normalized_shape": args[0].shape[-1], "eps": named.get("eps")}
            arguments |= {"elementwise_affine": weight is not None}
            arguments |= {"bias": bias is not None} if name == "layer_norm" else {}
            self._add(name, args[0], arguments, weight=weight, bias=bias)
        elif name in ("gelu", "silu", "relu"):
            self._add(name, args[0], {"approximate": named["approximate"]} if "approximate" in named else {})
        return result

    def _add(self, kind: str, given: Tensor, arguments: dict[str, Any], **weights: Tensor | None) -> None:
        self.reach(given)
        self.weights |= {f"{len(self.layers)}.{name}": each for name, each in weights.items() if each is not None}
        self.layers.append({"type": kind} | arguments)

    def reach(self, x: Tensor) -> None:
        frames, width = x.shape[-2:]
        if frames < self.frames:
            self.layers.append(
                {"type": "stack" if width > self.width else "pool", "frames": round(self.frames / frames)}
            )
        self.frames, self.width = frames, width
