"""Makes one output row from a file's unit results and its MediaInfo."""

from collections.abc import Sequence
from typing import Any

from tinyomni.model.hub.choice import ModelChoice
from tinyomni.records.entry import Entry
from tinyomni.records.result import Segment, UnitResult, Word
from tinyomni.records.units import Gap, MediaInfo
from tinyomni.rows.timeline import build_timeline

ROLE_COLUMNS = {
    "speech": ("transcript", "segments", "gaps", "second_opinions", "glossary", "terms"),
    "scene": ("caption", "scenes"),
}


def make_row(
    entry: Entry, results: Sequence[UnitResult], info: MediaInfo, model: ModelChoice, glossary: str | None = None
) -> dict[str, Any]:
    errors = [result.error for result in results if result.error]
    problems = list(dict.fromkeys(info.problems + errors))
    has_results = info.kind and len(errors) < len(results) and not info.is_transient
    was_silent = info.gaps and info.duration_s and not results and not info.is_transient
    status = "ok" if not problems else "partial" if has_results or was_silent else "error"
    row: dict[str, Any] = {
        "id": entry.id,
        **entry.source_columns(),
        "kind": info.kind,
        "status": status,
        "error": "; ".join(problems) or None,
        "error_kind": "transient" if info.is_transient else "permanent" if problems else None,
        "duration_s": info.duration_s and round(info.duration_s, 3),
        "width": info.width,
        "height": info.height,
        "timecode": info.timecode,
        "flags": [],
        "metadata": list(entry.metadata.items()),
        "heard_track": info.heard_track,
        "source_version": info.source_version,
        "model": str(model),
    }
    if status == "error":
        return row
    if info.sound is not None:
        row |= _speech([result for result in results if result.role == "speech"], info)
        if model.head.takes_glossary:
            row |= {"glossary": glossary, "terms": list(entry.terms) or None}
        elif entry.terms:
            info.flags.append("glossary_unused")
    if info.kind != "audio":
        row |= _captions([result for result in results if result.role != "speech"])
    if entry.prompt and info.kind == "audio" and not model.head.uses_backbone:
        info.flags.append("prompt_unused")
    return with_quality(row | {"flags": info.flags})


def with_quality(row: dict[str, Any]) -> dict[str, Any]:
    """The row with its parts' flags added to its own, and with the lowest of their confidences."""
    parts = [part for column in ("segments", "scenes", "pages") for part in row.get(column) or []]
    flags = {*row["flags"], *(flag for part in parts for flag in part["flags"])}
    if any(gap["reason"] == "unintelligible" for gap in row.get("gaps") or []):
        flags.add("sparse_text")
    confidences = (part["confidence"] for part in parts if part["confidence"] is not None)
    return row | {"flags": sorted(flags), "confidence": min(confidences, default=None)}


def _speech(transcripts: Sequence[UnitResult], info: MediaInfo) -> dict[str, Any]:
    assert info.sound is not None
    heard = [segment for transcript in transcripts for segment in transcript.segments]
    notes = [*info.gaps, *(gap for transcript in transcripts for gap in transcript.gaps)]
    segments, gaps = build_timeline(heard, notes, *info.sound)
    opinions = [(segment.second_opinion or (None, None)) for segment in segments]
    has_opinions = any(segment.second_opinion for segment in segments)
    return {
        "second_opinions": [{"text": text, "agreement": share} for text, share in opinions] if has_opinions else None,
        "transcript": " ".join(segment.text for segment in segments),
        "segments": list(map(_segment, segments)),
        "gaps": [_times(gap) | {"reason": gap.reason} for gap in gaps],
    }


def _segment(segment: Segment) -> dict[str, Any]:
    words = segment.words and [_times(word) | {"text": word.text} for word in segment.words]
    own = {"text": segment.text, "language": segment.language, "words": words, "head": segment.head}
    return _times(segment) | own | _quality(segment)


def _captions(results: Sequence[UnitResult]) -> dict[str, Any]:
    scenes: list[dict[str, Any]] = []
    pages: list[dict[str, Any]] = []
    for result in results:
        described: dict[str, Any] = {"caption": None, "confidence": None, "flags": ["model_error"]}
        if not result.error:
            described = {"caption": result.segments[0].text} | _quality(result.segments[0])
        if result.role == "scene":
            scenes.append(_times(result) | described)
        else:
            pages.append({"page": len(pages) + 1} | described)
    distinct = dict.fromkeys(part["caption"] for part in scenes + pages if part["caption"])
    return {"caption": "\n".join(distinct), "scenes": scenes or None, "pages": pages or None}


def _quality(part: Segment) -> dict[str, Any]:
    return {"confidence": part.confidence, "flags": list(part.flags)}


def _times(span: UnitResult | Gap | Segment | Word) -> dict[str, Any]:
    return {"start": round(span.start, 3), "end": round(span.end, 3)}
