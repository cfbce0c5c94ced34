"""The command line. Commands import what they need when they run, so that --help is quick."""

import json
import logging
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Annotated, Any

import typer

import tinyomni
from tinyomni.display import say
from tinyomni.errors import JobError, UsageError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _option(panel: str, text: str, default: str | bool = False, *names: str, metavar: str | None = None) -> Any:
    """An option whose absence is None, so that a config file can fill it. `default` is only shown."""
    return typer.Option(*names, help=text, show_default=default, rich_help_panel=panel, metavar=metavar)


Model = Annotated[str | None, _option("Model", "tinyomni-es, lite, a hub id or a folder.", "tinyomni-es")]
Whisper = Annotated[str | None, _option("Model", "The Whisper checkpoint.", "openai/whisper-small")]
Asr = Annotated[str | None, _option("Model", "fused or whisper.", "fused, if the model has a projector")]
Precision = Annotated[str | None, _option("Model", "auto, fp32, bf16, or int8 on an x86 CPU.", "auto")]
Trust = Annotated[bool | None, _option("Model", "Run the model's audio_projector.py.", False, "--trust-remote-code")]
MaxPixels = Annotated[int | None, _option("Pictures", "Images are scaled down to this many pixels.", "307200")]
Results = Annotated[str, typer.Argument(metavar="URI", help="The --out of a run.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
StorageConfig = Annotated[str | None, typer.Option(help="A job's YAML file, for its storage_options.", metavar="FILE")]


@app.callback(invoke_without_command=True)
def main(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Transcribe and caption media archives into Parquet."""
    if version:
        print(tinyomni.__version__)
        raise typer.Exit


@app.command()
def run(
    context: typer.Context,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="INPUT...", help="Manifests, folders, bucket prefixes, globs or media files."),
    ] = None,
    out: Annotated[str | None, _option("Job", "The folder or bucket prefix for the results.", metavar="URI")] = None,
    root: Annotated[str | None, _option("Job", "Where a manifest's relative paths start.", "its folder")] = None,
    config: Annotated[str | None, _option("Job", "A YAML file of these options.", metavar="FILE")] = None,
    retry_failed: Annotated[bool | None, _option("Job", "Redo rows with errors.", False, "--retry-failed")] = None,
    redo_stale: Annotated[
        bool | None, _option("Job", "Redo text made with other settings.", False, "--redo-stale")
    ] = None,
    prune: Annotated[
        bool | None, _option("Job", "Remove the rows of files gone from a folder.", False, "--prune")
    ] = None,
    max_prune: Annotated[int | None, _option("Job", "The most rows that --prune may remove.", "a small share")] = None,
    dry_run: Annotated[bool | None, _option("Job", "Only say what would be done, and why.", False, "--dry-run")] = None,
    show_status: Annotated[bool, _option("Job", "End with the whole output's status.", False, "--status")] = False,
    max_errors: Annotated[str | None, _option("Job", "Exit with 1 if more files than this fail.", "5%")] = None,
    gpus: Annotated[int | None, _option("Job", "GPUs to use, or to ask an autoscaler for.", "all that are up")] = None,
    gpu_wait_s: Annotated[float | None, _option("Job", "How long to wait for a GPU worker.", "900")] = None,
    actors_per_gpu: Annotated[int | None, _option("Job", "Model actors that share each GPU.", "1")] = None,
    model: Model = None,
    whisper: Whisper = None,
    asr: Asr = None,
    precision: Precision = None,
    trust_remote_code: Trust = None,
    language: Annotated[str | None, _option("Speech", "The language expected, or auto.", "es")] = None,
    window_s: Annotated[float | None, _option("Speech", "The longest window.", "10 fused, 30 whisper")] = None,
    word_times: Annotated[bool | None, _option("Speech", "Time every word.", False, "--word-times")] = None,
    thin_padding: Annotated[
        bool | None,
        _option("Speech", "Whisper's head: faster on short clips; a few words change.", False, "--thin-padding"),
    ] = None,
    speech_prompt: Annotated[str | None, _option("Speech", "What the fused model is asked.", "the card's")] = None,
    max_speech_tokens: Annotated[int | None, _option("Speech", "For each window.", "12 a second, 128 or more")] = None,
    image_prompt: Annotated[str | None, _option("Pictures", "What is asked of an image.", "the model's")] = None,
    video_prompt: Annotated[str | None, _option("Pictures", "What is asked of a scene.", "the model's")] = None,
    av_captions: Annotated[
        bool | None, _option("Pictures", "Let the fused model hear a scene as well.", False, "--av-captions")
    ] = None,
    max_caption_tokens: Annotated[int | None, _option("Pictures", "For each image or scene.", "200")] = None,
    max_pixels: MaxPixels = None,
    frame_pixels: Annotated[int | None, _option("Pictures", "The same for a video frame.", "230400")] = None,
    scene_frames: Annotated[int | None, _option("Pictures", "The most frames for a scene.", "8; lite: 4")] = None,
) -> None:
    """Give every audio, image and video file one row of text."""
    with _plain_failures():
        summary = tinyomni.run(**context.params | {"show_status": None})
    print(summary)
    if show_status and summary.preview is None:
        status(summary.out, config=config)
    raise typer.Exit(1 if summary.too_many_errors else 0)


@app.command()
def status(uri: Results, as_json: AsJson = False, config: StorageConfig = None) -> None:
    """Show an output's counts, errors by cause, media hours and runs."""
    from tinyomni.status import describe, status_of

    with _plain_failures(), _storage_of(config):
        found = status_of(uri)
    print(json.dumps(found, ensure_ascii=False, indent=2) if as_json else describe(found))


@app.command()
def check_model(
    context: typer.Context,
    model: Model = None,
    whisper: Whisper = None,
    asr: Asr = None,
    precision: Precision = None,
    trust_remote_code: Trust = None,
    max_pixels: MaxPixels = None,
) -> None:
    """Compare the engine with plain transformers on a model's own weights."""
    from tinyomni.check.verdict import Record, require_agreement
    from tinyomni.config import ModelConfig, parse_options
    from tinyomni.recipe import model_of

    with _plain_failures():
        config = parse_options(ModelConfig, context.params)
        choice = model_of(config)
        say(f"Checking {choice}. At full size on a CPU this takes a few minutes.")

        import torch

        from tinyomni.check.compare import compare

        findings = compare(choice, config.precision, config.max_pixels)
        print(f"{'sample':18}{'compared':13}{'difference':>11}{'limit':>9}")
        for finding in findings:
            verdict = "ok" if finding.agrees else "DIFFERS"
            print(f"{finding.sample:18}{finding.aspect:13}{finding.difference:11.2g}{finding.limit:9.2g}  {verdict}")
        require_agreement(choice, findings)
        Record(choice, config.precision, torch.cuda.is_available()).save()
    print("The engine agrees with transformers.")


def _storage_of(config: str | None) -> AbstractContextManager[None]:
    from tinyomni.config import read_options
    from tinyomni.locations import storage_options

    return storage_options(read_options(config).get("storage_options"))


@contextmanager
def _plain_failures() -> Iterator[None]:
    """Turns the failures that users can act on into a sentence and an exit code."""
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except (UsageError, JobError) as error:
        say(f"Error: {error}")
        raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None
    except KeyboardInterrupt:
        say("Stopped. Finished files are saved, and the same command does the rest.")
        raise typer.Exit(1) from None
