"""The output's columns. docs/output.md explains each.

A release may add columns and nested fields within format 2: old parts are cast on reading, and rewritten by the next
run. Removing or retyping a field takes a new format and a migration.
"""

import pyarrow as pa

FORMAT_VERSION = 2
FORMAT_KEY, SETTINGS_KEY = b"tinyomni.format", b"tinyomni.settings"

_TEXT, _NUMBER, _FLAGS = pa.string(), pa.float64(), pa.list_(pa.string())
_RANGE = [("start", _NUMBER), ("end", _NUMBER)]
_QUALITY = [("confidence", _NUMBER), ("flags", _FLAGS)]
_WORDS = pa.list_(pa.struct([*_RANGE, ("text", _TEXT)]))
_SEGMENT = [*_RANGE, ("text", _TEXT), ("language", _TEXT), *_QUALITY, ("words", _WORDS), ("head", _TEXT)]

SCHEMA = pa.schema(
    [
        ("id", _TEXT),
        ("uri", _TEXT),
        ("kind", _TEXT),
        ("status", _TEXT),
        ("error", _TEXT),
        ("error_kind", _TEXT),
        ("duration_s", _NUMBER),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("timecode", _TEXT),
        ("transcript", _TEXT),
        ("caption", _TEXT),
        ("confidence", _NUMBER),
        ("segments", pa.list_(pa.struct(_SEGMENT))),
        ("scenes", pa.list_(pa.struct([*_RANGE, ("caption", _TEXT), *_QUALITY]))),
        ("pages", pa.list_(pa.struct([("page", pa.int32()), ("caption", _TEXT), *_QUALITY]))),
        ("gaps", pa.list_(pa.struct([*_RANGE, ("reason", _TEXT)]))),
        ("flags", _FLAGS),
        ("metadata", pa.map_(_TEXT, _TEXT)),
        ("range_start", _NUMBER),
        ("range_end", _NUMBER),
        ("audio_track", pa.int32()),
        ("heard_track", pa.int32()),
        ("expected_language", _TEXT),
        ("prompt", _TEXT),
        ("source_version", _TEXT),
        ("model", _TEXT),
        ("run_id", _TEXT),
        ("processed_at", pa.timestamp("us", "UTC")),
        ("second_opinions", pa.list_(pa.struct([("text", _TEXT), ("agreement", _NUMBER)]))),
        ("glossary", _TEXT),
        ("terms", pa.list_(_TEXT)),
    ]
)
