"""Loads the checkpoint's own projector class. Weights cannot tell its activation or pooling, so none is guessed."""

import importlib.util
import logging
import sys
from types import ModuleType

import torch

from tinyomni.errors import UsageError
from tinyomni.model.hub.checkpoint import PROJECTOR_CODE, PROJECTOR_WEIGHTS, Checkpoint

logger = logging.getLogger(__name__)


def build_projector(checkpoint_code: ModuleType, whisper_width: int, backbone_width: int) -> torch.nn.Module:
    return checkpoint_code.AudioProjector(
        whisper_dim=whisper_width, qwen_dim=backbone_width, hidden_dim=2048, dropout=0.1
    )


def import_projector_code(path: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location("audio_projector", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load_published(checkpoint: Checkpoint, whisper_width: int, backbone_width: int) -> torch.nn.Module:
    """Runs the checkpoint's Python file: `choose_model` has obtained the user's consent."""
    try:
        code = import_projector_code(str(checkpoint.path(PROJECTOR_CODE)))
        projector, twin = (build_projector(code, whisper_width, backbone_width) for _ in range(2))
        weights = torch.load(checkpoint.path(PROJECTOR_WEIGHTS), map_location="cpu", weights_only=True)
        report = projector.load_state_dict(weights, strict=False)
    except Exception as error:
        raise UsageError(
            f"The projector of {checkpoint.name} does not load ({' '.join(str(error).split())}). "
            "Check that --whisper names the encoder it was trained on, or use --asr whisper."
        ) from error
    # Two instances differ exactly where initialization is random.
    ours, theirs = projector.state_dict(), twin.state_dict()
    if random := [key for key in report.missing_keys if not torch.equal(ours[key], theirs[key])]:
        raise UsageError(
            f"{PROJECTOR_WEIGHTS} of {checkpoint.name} lacks {', '.join(random)}, which would stay random. "
            "Fetch the model again, or use --asr whisper."
        )
    for problem, keys in (("keeps its initial values for", report.missing_keys), ("ignores", report.unexpected_keys)):
        if keys:
            logger.warning("The projector of %s %s %s.", checkpoint.name, problem, ", ".join(keys))
    return projector.float().eval().requires_grad_(False)
