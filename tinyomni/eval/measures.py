"""Each file's scores, as an amount and a weight, and what they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import stdtrit

from tinyomni.errors import UsageError
from tinyomni.storage.errors import storage_errors
from tinyomni.text.metrics import edits, keyword_overlap, normalize

_ROWS_AT_ONCE = 20_000
_BERT, _BERT_LAYER = "google-bert/bert-base-multilingual-cased", 9  # BERTScore's own choice for Spanish


@dataclass(frozen=True)
class Measure:
    """Its value is the sum of the amounts over that of the weights. A file that it is not about has neither."""

    amounts: np.ndarray
    weights: np.ndarray

    def __sub__(self, other: Measure) -> Measure:
        return Measure(self.amounts - other.amounts, self.weights)

    def summary(self, files: np.ndarray | slice = slice(None), is_signed: bool = False) -> dict[str, Any] | None:
        """With a 95% interval that takes files, and not words, as the independent draws."""
        amounts, weights = self.amounts[files], self.weights[files]
        if not weights.any():
            return None
        value, count = amounts.sum() / weights.sum(), np.count_nonzero(weights + np.abs(amounts))
        interval = None
        if count > 1:
            error = np.sqrt(count / (count - 1) * np.square(amounts - value * weights).sum()) / weights.sum()
            low, high = value + np.array([-1, 1]) * stdtrit(count - 1, 0.975) * error
            interval = [float(low if is_signed else max(0, low)), float(high)]
        return {"value": float(value), "interval": interval, "files": int(count)}


def speech_measures(truth: pa.ChunkedArray, heard: pa.ChunkedArray) -> dict[str, Measure]:
    counts, places = np.zeros((4, len(truth))), np.flatnonzero(truth.is_valid())
    for start in range(0, len(places), _ROWS_AT_ONCE):
        some = places[start : start + _ROWS_AT_ONCE]
        counts[:, some] = edits(normalize(truth.take(some)), normalize(heard.take(some)))
    return {"wer": Measure(*counts[:2]), "cer": Measure(*counts[2:])}


def caption_measures(truth: pa.ChunkedArray, written: pa.ChunkedArray, with_bert: bool) -> dict[str, Measure]:
    weights = pc.greater(pc.list_value_length(truth), 0).to_numpy().astype(float)
    places, (overlaps, lengths, bert) = np.flatnonzero(weights), np.zeros((3, len(truth)))
    for start in range(0, len(places), _ROWS_AT_ONCE):
        some = places[start : start + _ROWS_AT_ONCE]
        captions, references = normalize(written.take(some)), truth.take(some)
        each = iter(normalize(pc.list_flatten(references)))
        counts = pc.list_value_length(references).to_pylist()
        overlaps[some] = [
            keyword_overlap(c, [next(each) for _ in range(n)]) for c, n in zip(captions, counts, strict=True)
        ]
        lengths[some] = [len(caption.split()) for caption in captions]
    measures = {"keyword_overlap": Measure(overlaps, weights), "caption_words": Measure(lengths, weights)}
    if with_bert and len(places):
        if len(some := np.flatnonzero(lengths)):  # a missing caption keeps its 0
            bert[some] = _bert_scores(written.take(some).to_pylist(), truth.take(some).to_pylist())
        measures["bertscore"] = Measure(bert, weights)
    return measures


def _bert_scores(captions: Sequence[str], references: Sequence[Sequence[str]]) -> np.ndarray:
    try:
        from bert_score import score
    except ImportError:
        raise UsageError("--bertscore needs more packages. Install tinyomni's bertscore extra.") from None
    from tinyomni.model.loading import quiet_transformers

    quiet_transformers()
    with storage_errors(f"BERTScore's model, {_BERT}, cannot be run", "Check the network"):
        return np.asarray(score(captions, references, model_type=_BERT, num_layers=_BERT_LAYER)[2])
