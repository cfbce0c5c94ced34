"""`tinyomni eval`: scores in all, by group and for the worst files, of one output or of two."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tinyomni.catalog.tables import column_key
from tinyomni.errors import UsageError
from tinyomni.eval.measures import Measure, caption_measures, speech_measures
from tinyomni.eval.references import References
from tinyomni.storage.locations import resolve
from tinyomni.storage.redaction import storable
from tinyomni.store.columns import tally, with_columns

NORMALIZATION = "lower case, whole numbers in Spanish words, no punctuation, no accents; ñ is kept"
NO_GROUP = "(none)"
Measures = dict[str, Measure]


def evaluate(
    uri: str,
    references: str,
    against: str | None = None,
    by: str | None = None,
    root: str | None = None,
    worst: int = 5,
    bertscore: bool = False,
) -> dict[str, Any]:
    """A reference whose row is missing or failed counts as having got no text."""
    known = References.read(references, root, by and column_key(by))
    uris = [uri] if against is None else [uri, against]
    joined = [known.rows_in(each, by) for each in uris]
    outputs = [rows for rows, _ in joined]
    truth = _with_text_of_images_as_captions(known.table, pc.coalesce(*(rows["kind"] for rows in outputs)))
    groups = _groups(pc.coalesce(truth["group"], *(rows["group"] for rows in outputs)), by)
    measured = [
        speech_measures(truth["text"], rows["transcript"])
        | caption_measures(truth["captions"], rows["caption"], bertscore)
        for rows in outputs
    ]
    reports = [
        {"uri": storable(resolve(each)), "files": _statuses(rows), "rows_without_reference": others}
        | _scores(measures, groups)
        | {"worst": _worst(measures, truth, rows, worst)}
        for each, (rows, others), measures in zip(uris, joined, measured, strict=True)
    ]
    result = {"normalization": NORMALIZATION, "references": len(truth), "blank_references": known.unlabelled, "by": by}
    if against is not None:
        differences = {name: measure - measured[1][name] for name, measure in measured[0].items()}
        return result | reports[0] | {"against": reports[1], "difference": _scores(differences, groups, is_signed=True)}
    return result | reports[0]


def _with_text_of_images_as_captions(truth: pa.Table, kinds: pa.ChunkedArray) -> pa.Table:
    has_none = pc.equal(pc.list_value_length(truth["captions"]), 0)
    is_image = pc.equal(kinds, "image").fill_null(False)
    texts = truth["text"].combine_chunks()
    as_lists = pa.ListArray.from_arrays(pa.arange(0, len(texts) + 1).cast(pa.int32()), texts)
    changes = {
        "captions": pc.if_else(pc.and_(is_image, has_none), as_lists, truth["captions"]),
        "text": pc.if_else(is_image, None, truth["text"]),
    }
    return with_columns(truth, **changes)


def _groups(values: pa.ChunkedArray, by: str | None) -> dict[str, np.ndarray]:
    """Each group's files, the largest group first."""
    if by is None:
        return {}
    if values.null_count == len(values):
        raise UsageError(f"Neither the references nor the output's manifest have a column named {by}. Check --by.")
    encoded = values.fill_null(NO_GROUP).combine_chunks().dictionary_encode()
    codes = encoded.indices.to_numpy()
    members = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    return dict(sorted(zip(encoded.dictionary.to_pylist(), members, strict=True), key=lambda each: -len(each[1])))


def _statuses(rows: pa.Table) -> dict[str, int]:
    return dict.fromkeys(["ok", "partial", "error", "missing"], 0) | tally(rows["status"].fill_null("missing"))


def _scores(measures: Measures, groups: dict[str, np.ndarray], is_signed: bool = False) -> dict[str, Any]:
    def of(files: np.ndarray | slice) -> dict[str, Any]:
        return {name: found for name, measure in measures.items() if (found := measure.summary(files, is_signed))}

    return {"scores": of(slice(None)), "groups": {name: of(files) for name, files in groups.items()}}


def _worst(measures: Measures, truth: pa.Table, rows: pa.Table, most: int) -> dict[str, list[dict[str, Any]]]:
    """Speech by the number of wrong words, which is a file's share of the WER. Captions by overlap."""
    words, overlap = measures["wer"], measures["keyword_overlap"]
    wrong, captioned = np.flatnonzero(words.amounts), np.flatnonzero(overlap.weights)

    def shown(file: int, reference: str, text: str) -> dict[str, Any]:
        own = {"status": rows["status"][file].as_py() or "missing", "text": rows[text][file].as_py() or ""}
        return {"id": truth["id"][file].as_py(), "reference": truth[reference][file].as_py()} | own

    return {
        "speech": [
            shown(file, "text", "transcript") | {"errors": int(words.amounts[file]), "words": int(words.weights[file])}
            for file in wrong[np.argsort(-words.amounts[wrong], kind="stable")[:most]]
        ],
        "captions": [
            shown(file, "captions", "caption") | {"keyword_overlap": float(overlap.amounts[file])}
            for file in captioned[np.argsort(overlap.amounts[captioned], kind="stable")[:most]]
        ],
    }
