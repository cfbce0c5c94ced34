"""How far two computations are apart."""

from torch import Tensor


def relative_error(ours: Tensor, truth: Tensor) -> float:
    if ours.numel() != truth.numel():
        return float("inf")
    return float((ours.flatten() - truth.flatten()).norm() / truth.norm())


def count_differences(ours: list[int], truth: list[int]) -> int:
    return sum(a != b for a, b in zip(ours, truth, strict=False)) + abs(len(ours) - len(truth))
