"""Markdown for cards, in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

from tinyomni.display import printable


def code(value: object) -> str:
    text = ", ".join(f"{name}: {each}" for name, each in value.items()) if isinstance(value, dict) else str(value)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " * (len(fence) > 1)
    return fence + padding + printable(text).replace("|", "\\|") + padding + fence


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))
