"""Reads weight files through transformers, which knows their names and shards."""

from typing import Any

import torch
import transformers

from tinyomni.errors import UsageError
from tinyomni.model.hub.checkpoint import Checkpoint
from tinyomni.model.nn.linear import Module


def quiet_transformers() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def load_pretrained(model_class: Any, checkpoint: Checkpoint, dtype: torch.dtype, **options: Any) -> Module:
    model, report = model_class.from_pretrained(checkpoint.folder(), dtype=dtype, output_loading_info=True, **options)
    # transformers fills a missing weight with random numbers, which gives fluent nonsense.
    if missing := sorted(report["missing_keys"]):
        raise UsageError(f"{checkpoint.name} lacks {len(missing)} weights, such as {missing[0]}. Fetch it again.")
    return model.requires_grad_(False)
