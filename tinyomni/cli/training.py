"""The commands that make a model."""

from typing import Annotated, Any

import typer

from tinyomni.cli.flags import with_flags
from tinyomni.cli.shared import Config, plain_failures
from tinyomni.options import markers
from tinyomni.train.config import OnlyIn, Phase, TrainConfig

app = typer.Typer(no_args_is_help=True, help="Train the fused model on your own material.")


def _options_of(phase: Phase) -> list[str]:
    fields = TrainConfig.model_fields.items()
    return [name for name, field in fields if all(phase in only.phases for only in markers(field, OnlyIn))]


@app.command()
@with_flags(TrainConfig, _options_of("align"))
def align(config: Config = None, **options: Any) -> None:
    """Train a projector between Whisper's encoder and a backbone."""
    _train("align", config, options)


@app.command()
@with_flags(TrainConfig, _options_of("sft"))
def sft(config: Config = None, **options: Any) -> None:
    """Fine-tune the backbone with LoRA on audio, pictures, both together, and text."""
    _train("sft", config, options)


@app.command()
@with_flags(TrainConfig, _options_of("grpo"))
def grpo(config: Config = None, **options: Any) -> None:
    """Improve captions by rewarding the better of two samples."""
    _train("grpo", config, options)


@app.command()
@with_flags(TrainConfig, ("whisper", "trust_remote_code"))
def convert(
    base: Annotated[str, typer.Argument(metavar="MODEL", help="A model with an audio_projector.py.")],
    out: Annotated[str, typer.Option(help="A new folder for the model.", metavar="DIR")],
    **options: Any,
) -> None:
    """Rewrite a published projector so that it runs with no remote code."""
    from tinyomni.train.start import convert_model

    with plain_failures():
        record = convert_model(base, out, **options)
    print(f"Wrote {out}. Its projector differs from the original by at most {record['largest_difference']:.2g}.")


def _train(phase: Phase, config: str | None, options: dict[str, Any]) -> None:
    from tinyomni.train.start import train

    with plain_failures("Stopped. The same command goes on from the last checkpoint."):
        train(phase, config=config, **options)

    from tinyomni.train.progress import tell

    tell("Done. `tinyomni run --model` takes the new folder, and its README.md has the scores.")
