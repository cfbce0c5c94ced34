"""Transcribe and caption media archives: `run` does the job, `read` opens its results, `export` packs them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tinyomni.errors import JobError, UsageError

if TYPE_CHECKING:
    from tinyomni.exports.export import export
    from tinyomni.job import run
    from tinyomni.pipeline.summary import Summary
    from tinyomni.store.reading import read

__version__ = "0.1.0"
__all__ = ["JobError", "Summary", "UsageError", "export", "read", "run"]

# Imported on first use, so that the engine works on a host without pyarrow or pydantic.
_MODULES = {
    "run": "tinyomni.job",
    "read": "tinyomni.store.reading",
    "Summary": "tinyomni.pipeline.summary",
    "export": "tinyomni.exports.export",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'tinyomni' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
