"""Outputs with chosen text, over real media files."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
from typer.testing import CliRunner

from tinyomni.catalog.versions import current_versions
from tinyomni.cli import app
from tinyomni.rows.row import with_quality
from tinyomni.store.parts import open_parts
from tinyomni.store.schema import SCHEMA

SETTINGS = {"asr": "fused", "speech_prompt": "Escribe:\n", "image_prompt": "¿Qué hay?", "video_prompt": "¿Qué pasa?"}
MARKUP = "<img src=x onerror=alert(1)></script><b>{\\an8}\\N&amp; --> `|` {{7*7}} \x1b[31m"


def said(start, end, text="Buenos días a todos.", confidence=0.9, flags=(), language="es", words=None):
    return {"start": start, "end": end, "text": text, "language": language, "words": words} | _rated(confidence, flags)


def shown(start, end, caption="Una plaza.", confidence=0.8, flags=()):
    return {"start": start, "end": end, "caption": caption} | _rated(confidence, flags)


def page(caption="Un gato.", number=1, confidence=0.7, flags=()):
    return {"page": number, "caption": caption} | _rated(confidence, flags)


def _rated(confidence, flags):
    return {"confidence": confidence, "flags": list(flags)}


def row(uri, segments=None, scenes=None, pages=None, **columns):
    uri, timed = str(uri), [*(segments or []), *(scenes or [])]
    own = {"id": uri, "uri": uri, "status": "ok", "flags": [], "metadata": [], "model": "m@1", "gaps": []}
    own |= {
        "kind": "video" if scenes else "image" if pages else "audio",
        "source_version": current_versions([uri])[uri],
    }
    own |= {"segments": segments, "scenes": scenes, "pages": pages, "heard_track": None if segments is None else 0}
    own["duration_s"] = max((part["end"] for part in timed), default=None if pages else 0)
    own["transcript"] = None if segments is None else " ".join(part["text"] for part in segments)
    own["caption"] = "\n".join(part["caption"] for part in scenes or pages or []) or None
    return with_quality(own | columns)


def failed(uri, error="the file is empty"):
    return {
        "id": uri,
        "uri": uri,
        "status": "error",
        "error": error,
        "error_kind": "permanent",
        "flags": [],
        "model": "m@1",
    }


def store(out, rows, run=1, **settings):
    began = datetime(2027, 1, run, tzinfo=UTC)
    stamped = [{"run_id": f"run{run}", "processed_at": began + timedelta(seconds=n)} | r for n, r in enumerate(rows)]
    name = f"part-{run:06}-run{run}-000000.parquet"
    open_parts(out).write(name, pa.Table.from_pylist(stamped, SCHEMA), SETTINGS | settings)
    return str(out)


def command(*arguments):
    """In this process, which saves the time to start another."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
