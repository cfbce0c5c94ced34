"""The commands that make a model."""

from typing import Annotated

import typer

from tinyomni.cli.shared import Config, Root, Trust, Whisper, option, plain_failures

app = typer.Typer(no_args_is_help=True, help="Train the fused model on your own material.")

Manifest = Annotated[str, typer.Argument(metavar="MANIFEST", help="Rows with text or captions, or an sft export.")]
Base = Annotated[str | None, option("Model", "What to start from: a name, a hub id or a folder.", "tinyomni-es")]
Out = Annotated[str | None, option("Job", "A new folder for the model.", metavar="DIR")]
Validation = Annotated[str | None, option("Job", "A manifest to score on.", "5%, up to 200 rows", metavar="FILE")]
Cache = Annotated[str | None, option("Job", "Keep the encoded examples here for later trainings.", metavar="DIR")]
Steps = Annotated[int | None, option("Schedule", "Optimizer steps.", "5, 2 or 1 epochs, and at least 100")]
BatchSize = Annotated[int | None, option("Schedule", "Examples in a step, on each GPU.", "8; grpo: 4")]
Rate = Annotated[float | None, option("Schedule", "The highest learning rate.", "4e-3, 2e-4 or 2e-5")]
Seed = Annotated[int | None, option("Schedule", "For initial weights, order and sampling.", "0")]
SaveEvery = Annotated[int | None, option("Schedule", "Steps between checkpoints.", "100")]
Precision = Annotated[str | None, option("Model", "Of the frozen weights: auto, fp32 or bf16.", "auto")]


@app.command()
def align(
    context: typer.Context,
    manifest: Manifest,
    base: Base = None,
    out: Out = None,
    shape: Annotated[str | None, option("Projector", "compact, or the model card's: card.", "compact")] = None,
    stack: Annotated[int | None, option("Projector", "Frames of 20 ms in a compact token.", "8")] = None,
    hidden: Annotated[int | None, option("Projector", "The hidden width.", "1024; card: 2048")] = None,
    steps: Steps = None,
    batch_size: BatchSize = None,
    learning_rate: Rate = None,
    seed: Seed = None,
    save_every: SaveEvery = None,
    validation: Validation = None,
    root: Root = None,
    cache: Cache = None,
    config: Config = None,
    whisper: Whisper = None,
    precision: Precision = None,
) -> None:
    """Teach a backbone to hear: train a projector between it and Whisper's encoder."""
    _train(context)


@app.command()
def sft(
    context: typer.Context,
    manifest: Manifest,
    base: Base = None,
    out: Out = None,
    steps: Steps = None,
    batch_size: BatchSize = None,
    learning_rate: Rate = None,
    seed: Seed = None,
    save_every: SaveEvery = None,
    validation: Validation = None,
    root: Root = None,
    cache: Cache = None,
    config: Config = None,
    whisper: Whisper = None,
    precision: Precision = None,
    trust_remote_code: Trust = None,
) -> None:
    """Fine-tune the backbone with LoRA on audio, pictures, both together, and text."""
    _train(context)


@app.command()
def grpo(
    context: typer.Context,
    manifest: Manifest,
    base: Base = None,
    out: Out = None,
    judge: Annotated[str | None, option("Rewards", "An OpenAI-compatible endpoint.", metavar="URL")] = None,
    judge_model: Annotated[str | None, option("Rewards", "The model there that judges hallucination.")] = None,
    max_caption_tokens: Annotated[int | None, option("Rewards", "For each sampled caption.", "200")] = None,
    steps: Steps = None,
    batch_size: BatchSize = None,
    learning_rate: Rate = None,
    seed: Seed = None,
    save_every: SaveEvery = None,
    validation: Validation = None,
    root: Root = None,
    cache: Cache = None,
    config: Config = None,
    whisper: Whisper = None,
    precision: Precision = None,
    trust_remote_code: Trust = None,
) -> None:
    """Improve captions by rewarding the better of two samples."""
    _train(context)


@app.command()
def convert(
    base: Annotated[str, typer.Argument(metavar="MODEL", help="A model with an audio_projector.py.")],
    out: Annotated[str, option("Job", "A new folder for the model.", metavar="DIR")],
    whisper: Whisper = None,
    trust_remote_code: Trust = None,
) -> None:
    """Rewrite a published projector so that it runs with no remote code."""
    from tinyomni.train.start import convert_model

    with plain_failures():
        record = convert_model(base, out, whisper, bool(trust_remote_code))
    print(f"Wrote {out}. Its projector differs from the original by at most {record['largest_difference']:.2g}.")


def _train(context: typer.Context) -> None:
    from tinyomni.train.start import train

    with plain_failures("Stopped. The same command goes on from the last checkpoint."):
        train(context.info_name or "", **context.params)

    from tinyomni.train.progress import tell

    tell("Done. `tinyomni run --model` takes the new folder, and its README.md has the scores.")
