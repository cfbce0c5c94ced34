"""The corpus' real files and their references."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jiwer


def references(corpus: Path, *folders: str) -> dict[Path, dict[str, Any]]:
    listings = ((corpus / folder, (corpus / folder / "references.jsonl").read_text()) for folder in folders)
    return {folder / line["path"]: line for folder, text in listings for line in map(json.loads, text.splitlines())}


def plain(text: str) -> str:
    """In lower case, without punctuation, with accents."""
    return re.sub(r"[^\w\s]", "", text.lower())


def wer(truths: Sequence[str | None], texts: Sequence[str]) -> float:
    """Files with no reference are left out."""
    pairs = [(plain(truth), plain(text)) for truth, text in zip(truths, texts, strict=True) if truth]
    return jiwer.wer([truth for truth, _ in pairs], [text for _, text in pairs])
