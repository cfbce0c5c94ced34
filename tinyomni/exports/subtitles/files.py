"""Writes each row's cues as a file, under a name that is safe and its own."""

import hashlib
import html
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from tinyomni.display import count, printable
from tinyomni.exports.card import FACTS, write_card
from tinyomni.exports.config import ExportConfig
from tinyomni.exports.subtitles.cues import Cue, cues_of
from tinyomni.storage.locations import resolve
from tinyomni.storage.redaction import storable
from tinyomni.storage.unfinished import DATA, Destination, filling
from tinyomni.store.reading import read, scan

INDEX = "index.jsonl"
_COLUMNS = ["id", "uri", "status", "model", "range_start", "duration_s", "segments", "scenes"]
_ROWS_AT_ONCE, _NAME_LENGTH = 256, 48  # of up to four bytes each, within a disk's 255
_UNSAFE, _DEVICE = re.compile(r"[^\w-]+"), re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)
# SubRip has no escapes. An invisible word joiner keeps players from seeing a tag, a style or a cue's times.
_SRT_MARKUP = re.compile(r"[<{\\&]|--(?=>)")


def write_subtitles(config: ExportConfig) -> dict[str, Any]:
    read(config.uri, ["status"])  # a wrong URI must leave no folder behind
    with filling(config.to, [FACTS, INDEX]) as folder:
        facts = scan(config.uri, _COLUMNS, partial(_write, folder, config.format))
        facts = {"format": config.format, "source": storable(resolve(config.uri))} | facts
        contents = (
            f"{count(facts['files'], 'file')} with {count(facts['cues'], 'cue')}. `{INDEX}` names each row's files. Of "
            f"{count(facts['rows'], 'row')}, {facts['failed_rows']:,} had failed, and {facts['empty_rows']:,} have no "
            "text with times. Flagged text is included."
        )
        write_card(folder, facts, ["## Contents", contents])
    return facts


def _write(folder: Destination, extension: str, tables: Iterator[pa.Table]) -> dict[str, Any]:
    totals = Counter(dict.fromkeys(["rows", "failed_rows", "empty_rows", "files", "cues"], 0))
    models, index = Counter[str](), bytearray()
    for batch in (batch for table in tables for batch in table.to_batches(_ROWS_AT_ONCE)):
        files = {}
        for row in batch.to_pylist():
            stem, names = "", {}
            for role, ending, cues in _tracks(row, extension):
                stem = stem or file_stem(row["id"], row["uri"])
                names[role] = f"{DATA}/{stem}.{ending}"
                files[names[role]] = (_srt(cues) if extension == "srt" else _vtt(cues)).encode()
                totals["cues"] += len(cues)
            if names:
                index += json.dumps({"id": row["id"], "uri": row["uri"]} | names).encode() + b"\n"
            else:
                totals["failed_rows" if row["status"] == "error" else "empty_rows"] += 1
            models[row["model"]] += 1
        folder.put(files)
        totals.update(rows=len(batch), files=len(files))
    folder.publish(INDEX, bytes(index))
    return {"models": dict(models), **totals}


def _tracks(row: dict[str, Any], extension: str) -> Iterator[tuple[str, str, list[Cue]]]:
    if cues := row["segments"] and cues_of(row["segments"], (row["range_start"] or 0) + row["duration_s"]):
        yield "subtitles", extension, cues
    scenes = (Cue(s["start"], s["end"], " ".join(printable(s["caption"] or "").split())) for s in row["scenes"] or ())
    if extension == "vtt" and (described := [cue for cue in scenes if cue.text]):
        yield "descriptions", "descriptions.vtt", described


def file_stem(id_: str, uri: str) -> str:
    """FOLDER/NAME.HASH. The first two are the source's, for people and players. The id's hash makes it unique."""
    *_, folder, name = f"/{uri.partition('?')[0] if '://' in uri else uri}".split("/")
    name = name.rpartition(".")[0] or name
    return f"{_safe(folder)}/{_safe(name)}.{hashlib.sha256(id_.encode()).hexdigest()[:16]}"


def _safe(name: str) -> str:
    name = _UNSAFE.sub("_", name)[:_NAME_LENGTH].strip("_-")
    return f"{name}_" if _DEVICE.fullmatch(name) else name or "media"


def _srt(cues: Iterable[Cue]) -> str:
    texts = ((cue, _SRT_MARKUP.sub("\\g<0>\u2060", cue.text)) for cue in cues)
    return "".join(f"{number}\n{_span(cue, ',')}\n{text}\n\n" for number, (cue, text) in enumerate(texts, 1))


def _vtt(cues: Iterable[Cue]) -> str:
    return "WEBVTT\n\n" + "".join(f"{_span(cue, '.')}\n{html.escape(cue.text, quote=False)}\n\n" for cue in cues)


def _span(cue: Cue, point: str) -> str:
    start = round(1000 * cue.start)
    times = (start, max(start + 1, round(1000 * cue.end)))
    return " --> ".join(
        f"{t // 3_600_000:02}:{t // 60_000 % 60:02}:{t // 1000 % 60:02}{point}{t % 1000:03}" for t in times
    )
