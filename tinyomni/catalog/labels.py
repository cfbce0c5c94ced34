"""The true transcript and captions in a manifest's row, for training and for scoring."""

import json
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from tinyomni.catalog.tables import column_key

TEXT_COLUMNS = ("text", "sentence", "transcript", "transcription")
CAPTION_COLUMNS = ("captions", "caption")


class Labels(NamedTuple):
    text: str | None  # None where the row has no such cell; empty where it says that nobody speaks
    captions: tuple[str, ...]


def labels_of(row: dict[str, str]) -> Labels:
    text = cell(row, *TEXT_COLUMNS)
    captions = cell(row, *CAPTION_COLUMNS) or ""
    if captions.startswith("["):
        with suppress(ValueError):
            return Labels(text, tuple(str(each).strip() for each in json.loads(captions) if each))
    return Labels(text, (captions,) if captions else ())


def cell(row: dict[str, str], *keys: str) -> str | None:
    """From the first of these columns that the row has, however its name is capitalized."""
    name = _column(tuple(row), keys)
    return None if name is None else row[name].strip()


@lru_cache(256)
def _column(names: tuple[str, ...], keys: tuple[str, ...]) -> str | None:
    return next((name for key in keys for name in names if column_key(name) == key), None)
