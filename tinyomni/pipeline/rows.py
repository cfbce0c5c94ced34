"""Makes one output row from a file's answers and its closing."""

from collections.abc import Sequence
from typing import Any

from tinyomni.entry import Entry
from tinyomni.media.units import Closing, Gap
from tinyomni.model.choice import ModelChoice
from tinyomni.pipeline.timeline import cover
from tinyomni.store.schema import assess
from tinyomni.text.captions import Caption
from tinyomni.text.segments import Segment, Word
from tinyomni.text.speech import Transcript
from tinyomni.work import Answer


def make_row(entry: Entry, answers: Sequence[Answer], closing: Closing, model: ModelChoice) -> dict[str, Any]:
    errors = [answer.result.error for answer in answers if answer.result.error]
    problems = list(dict.fromkeys(closing.problems + errors))
    has_results = closing.kind and len(errors) < len(answers) and not closing.is_transient
    was_silent = closing.gaps and closing.duration_s and not answers and not closing.is_transient
    status = "ok" if not problems else "partial" if has_results or was_silent else "error"
    row: dict[str, Any] = {
        "id": entry.id,
        "uri": entry.uri,
        "kind": closing.kind,
        "status": status,
        "error": "; ".join(problems) or None,
        "error_kind": "transient" if closing.is_transient else "permanent" if problems else None,
        "duration_s": closing.duration_s and round(closing.duration_s, 3),
        "width": closing.width,
        "height": closing.height,
        "timecode": closing.timecode,
        "flags": [],
        "metadata": list(entry.metadata.items()),
        "range_start": entry.start,
        "range_end": entry.end,
        "audio_track": entry.audio_track,
        "heard_track": closing.heard_track,
        "expected_language": entry.language,
        "prompt": entry.prompt,
        "source_version": closing.source_version,
        "model": str(model),
    }
    if status == "error":
        return row
    if closing.sound is not None:
        row |= _speech([answer.result for answer in answers if isinstance(answer.result, Transcript)], closing)
    if closing.kind != "audio":
        row |= _captions(answers)
    if entry.prompt and closing.kind == "audio" and model.asr == "whisper":
        closing.flags.append("prompt_unused")
    return assess(row | {"flags": closing.flags})


def _speech(transcripts: Sequence[Transcript], closing: Closing) -> dict[str, Any]:
    assert closing.sound is not None
    heard = [segment for transcript in transcripts for segment in transcript.segments]
    notes = [*closing.gaps, *(Gap(*gap) for transcript in transcripts for gap in transcript.gaps)]
    segments, gaps = cover(heard, notes, *closing.sound)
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
    return _times(segment) | {"text": segment.text, "language": segment.language, "words": words} | _quality(segment)


def _captions(answers: Sequence[Answer]) -> dict[str, Any]:
    scenes: list[dict[str, Any]] = []
    pages: list[dict[str, Any]] = []
    for answer in answers:
        if isinstance(caption := answer.result, Caption):
            described = {"caption": caption.text} | _quality(caption)
            if answer.role == "scene":
                scenes.append(_times(answer) | described)
            else:
                pages.append({"page": len(pages) + 1} | described)
    distinct = dict.fromkeys(part["caption"] for part in scenes + pages if part["caption"])
    return {"caption": "\n".join(distinct), "scenes": scenes or None, "pages": pages or None}


def _quality(part: Segment | Caption) -> dict[str, Any]:
    return {"confidence": part.confidence, "flags": list(part.flags)}


def _times(span: Answer | Gap | Segment | Word) -> dict[str, Any]:
    return {"start": round(span.start, 3), "end": round(span.end, 3)}
