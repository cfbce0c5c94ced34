"""The options and the handling of failures that commands share."""

import logging
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Annotated

import typer

from tinyomni.display import say
from tinyomni.errors import JobError, UsageError
from tinyomni.options import read_storage_options

Results = Annotated[str, typer.Argument(metavar="URI", help="The --out of a run.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
StorageConfig = Annotated[str | None, typer.Option(help="A job's YAML file, for its storage_options.", metavar="FILE")]
Config = Annotated[
    str | None, typer.Option(help="A YAML file of these options.", metavar="FILE", rich_help_panel="Job")
]


def storage_of(config: str | None) -> AbstractContextManager[None]:
    from tinyomni.storage.locations import storage_options

    return storage_options(read_storage_options(config))


@contextmanager
def plain_failures(on_stop: str = "Stopped.") -> Iterator[None]:
    """Turns the failures that users can act on into a sentence and an exit code."""
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except (UsageError, JobError) as error:
        say(f"Error: {error}")
        raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None
    except KeyboardInterrupt:
        say(on_stop)
        raise typer.Exit(1) from None
