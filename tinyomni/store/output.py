"""Claims an output for one run."""

import posixpath
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from tinyomni.errors import UsageError
from tinyomni.storage.errors import storage_errors
from tinyomni.storage.folder import STAGING
from tinyomni.storage.lock import LEASES, LOCK, exclusive
from tinyomni.store.glossaries import GLOSSARIES
from tinyomni.store.parts import Parts, parts_among
from tinyomni.store.pins import PINS
from tinyomni.store.runs import RUNS
from tinyomni.store.saved_units import UNITS

_OURS = (PINS, GLOSSARIES, RUNS, UNITS, LOCK, LEASES, STAGING)


def require_own(parts: Parts) -> None:
    """Before anything is written: the folder is new, empty, or an earlier run's."""
    with storage_errors(f"The output {parts.uri} cannot be written", "Give --out a folder that you can write to"):
        names = parts_among(present := parts.sizes())
        ignored = (".", "_") if names else (".", *_OURS)  # once it is ours, others may add their markers
        if foreign := [name for name in present.keys() - names if not name.startswith(ignored)]:
            raise UsageError(
                f"{parts.uri} holds other files, such as {min(foreign)}. Give --out a new or empty folder."
            )
        for name in names[:1]:
            with suppress(FileNotFoundError):  # a live run has just joined it to others
                parts.table(name, ["status"])


@contextmanager
def claim(parts: Parts) -> Iterator[None]:
    with ExitStack() as stack:
        with storage_errors(f"The output {parts.uri} cannot be written", "Give --out a folder that you can write to"):
            stack.enter_context(exclusive(parts))
            for name in [*parts.sizes(), *(f"{UNITS}/{name}" for name in parts.sizes(UNITS))]:
                if posixpath.basename(name).startswith(STAGING):  # a killed run's
                    parts.remove(name)
        yield
