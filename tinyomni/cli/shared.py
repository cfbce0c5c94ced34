"""The options and the handling of failures that commands share."""

import logging
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Annotated, Any

import typer

from tinyomni.display import say
from tinyomni.errors import JobError, UsageError


def option(panel: str, text: str, default: str | bool = False, *names: str, metavar: str | None = None) -> Any:
    """An option whose absence is None, so that a config file can fill it. `default` is only shown."""
    return typer.Option(*names, help=text, show_default=default, rich_help_panel=panel, metavar=metavar)


Model = Annotated[str | None, option("Model", "tinyomni-es, lite, a hub id or a folder.", "tinyomni-es")]
Whisper = Annotated[str | None, option("Model", "The Whisper checkpoint.", "the projector's, or openai/whisper-small")]
Asr = Annotated[str | None, option("Model", "fused or whisper.", "fused, if the model has a projector")]
Precision = Annotated[str | None, option("Model", "auto, fp32, bf16, or int8 on an x86 CPU.", "auto")]
Trust = Annotated[bool | None, option("Model", "Run the model's audio_projector.py.", False, "--trust-remote-code")]
MaxPixels = Annotated[int | None, option("Pictures", "Images are scaled down to this many pixels.", "307200")]
Results = Annotated[str, typer.Argument(metavar="URI", help="The --out of a run.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
StorageConfig = Annotated[str | None, typer.Option(help="A job's YAML file, for its storage_options.", metavar="FILE")]


Config = Annotated[str | None, option("Job", "A YAML file of these options.", metavar="FILE")]
Root = Annotated[str | None, option("Job", "Where a manifest's relative paths start.", "its folder")]


def storage_in(config: str | None) -> dict[str, Any]:
    from tinyomni.config import read_storage_options

    return read_storage_options(config)


def storage_of(config: str | None) -> AbstractContextManager[None]:
    from tinyomni.locations import storage_options

    return storage_options(storage_in(config))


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
