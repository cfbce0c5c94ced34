"""Muon for a projector's matrices and AdamW for the rest, as the one optimizer that a trainer expects."""

from typing import Any

import torch


class MuonWithAdamW(torch.optim.Optimizer):
    def __init__(self, module: torch.nn.Module, learning_rate: float) -> None:
        matrices, others = ([p for p in module.parameters() if (p.ndim == 2) == wanted] for wanted in (True, False))
        self.parts = [
            # Scaled to AdamW's steps, so that one rate serves both.
            torch.optim.Muon(matrices, learning_rate, weight_decay=0.01, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(others, learning_rate, weight_decay=0),
        ]
        super().__init__([part.param_groups[0] for part in self.parts], {})

    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for part, group in zip(self.parts, self.param_groups, strict=True):
            part.param_groups, part.state = [group], self.state  # resuming replaces both
            part.step()
