"""How a model does on held-out items."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch

from tinyomni.text.metrics import edits, normalize
from tinyomni.train.model import Item, TrainableModel

_MOST_SPEECH_TOKENS = 440


def in_batches(items: Sequence[Item], size: int) -> Iterator[list[Item]]:
    ordered = sorted(items, key=lambda item: item.length)
    return (ordered[start : start + size] for start in range(0, len(ordered), size))


@torch.no_grad()
def losses(trainable: TrainableModel, items: Sequence[Item], batch_size: int) -> dict[str, float]:
    """The mean for a token of an answer, by modality."""
    by_modality = defaultdict(list)
    for batch in in_batches(items, batch_size):
        for item, own in zip(batch, trainable.losses(batch).split([len(item.answer) for item in batch]), strict=True):
            by_modality[item.modality].append(own)
    return {f"{name} loss": torch.cat(each).mean().item() for name, each in sorted(by_modality.items())}


def word_error_rate(trainable: TrainableModel, items: Sequence[Item], batch_size: int) -> dict[str, float]:
    """Of the backbone's greedy transcripts, with none of the job's retries."""
    truth, heard = [], list[str]()
    for batch in in_batches([item for item in items if item.modality == "audio"], batch_size):
        limit = min(_MOST_SPEECH_TOKENS, 2 * max(len(item.answer) for item in batch))
        truth += [item.references[0] for item in batch]
        heard += map(trainable.text, trainable.generate(batch, limit))
    if not truth:
        return {}
    wrong, words, *_ = edits(normalize(truth), normalize(heard)).sum(1).tolist()
    return {"WER": wrong / max(1, words)}


def describe(scores: dict[str, float]) -> str:
    return ", ".join(
        f"{name} {value:.1%}" if name == "WER" else f"{name} {value:.3f}" for name, value in scores.items()
    )
