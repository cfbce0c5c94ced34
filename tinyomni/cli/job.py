"""The commands that run the model."""

from typing import Annotated

import typer

import tinyomni
from tinyomni.cli.results import status
from tinyomni.cli.shared import Asr, Config, MaxPixels, Model, Precision, Root, Trust, Whisper, option, plain_failures
from tinyomni.display import say


def run(
    context: typer.Context,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="INPUT...", help="Manifests, folders, bucket prefixes, globs or media files."),
    ] = None,
    out: Annotated[str | None, option("Job", "The folder or bucket prefix for the results.", metavar="URI")] = None,
    root: Root = None,
    config: Config = None,
    retry_failed: Annotated[bool | None, option("Job", "Redo rows with errors.", False, "--retry-failed")] = None,
    redo_stale: Annotated[
        bool | None, option("Job", "Redo text made with other settings.", False, "--redo-stale")
    ] = None,
    prune: Annotated[
        bool | None, option("Job", "Remove the rows of files gone from a folder.", False, "--prune")
    ] = None,
    max_prune: Annotated[int | None, option("Job", "The most rows that --prune may remove.", "a small share")] = None,
    dry_run: Annotated[bool | None, option("Job", "Only say what would be done, and why.", False, "--dry-run")] = None,
    show_status: Annotated[bool, option("Job", "End with the whole output's status.", False, "--status")] = False,
    max_errors: Annotated[str | None, option("Job", "Exit with 1 if more files than this fail.", "5%")] = None,
    gpus: Annotated[int | None, option("Job", "GPUs to use, or to ask an autoscaler for.", "all that are up")] = None,
    gpu_wait_s: Annotated[float | None, option("Job", "How long to wait for a GPU worker.", "900")] = None,
    actors_per_gpu: Annotated[int | None, option("Job", "Model actors that share each GPU.", "1")] = None,
    model: Model = None,
    whisper: Whisper = None,
    asr: Asr = None,
    precision: Precision = None,
    trust_remote_code: Trust = None,
    language: Annotated[str | None, option("Speech", "The language expected, or auto.", "es")] = None,
    window_s: Annotated[float | None, option("Speech", "The longest window.", "the model's")] = None,
    word_times: Annotated[bool | None, option("Speech", "Time every word.", False, "--word-times")] = None,
    second_opinion: Annotated[
        bool | None, option("Speech", "Store Whisper's text beside the fused model's.", False, "--second-opinion")
    ] = None,
    thin_padding: Annotated[
        bool | None,
        option("Speech", "Whisper's head: faster on short clips; a few words change.", False, "--thin-padding"),
    ] = None,
    speech_prompt: Annotated[str | None, option("Speech", "What the fused model is asked.", "the card's")] = None,
    max_speech_tokens: Annotated[int | None, option("Speech", "For each window.", "12 a second, 128 or more")] = None,
    image_prompt: Annotated[str | None, option("Pictures", "What is asked of an image.", "the model's")] = None,
    video_prompt: Annotated[str | None, option("Pictures", "What is asked of a scene.", "the model's")] = None,
    av_captions: Annotated[
        bool | None, option("Pictures", "Let the fused model hear a scene as well.", False, "--av-captions")
    ] = None,
    max_caption_tokens: Annotated[int | None, option("Pictures", "For each image or scene.", "200")] = None,
    max_pixels: MaxPixels = None,
    frame_pixels: Annotated[int | None, option("Pictures", "The same for a video frame.", "230400")] = None,
    scene_frames: Annotated[int | None, option("Pictures", "The most frames for a scene.", "8; lite: 4")] = None,
) -> None:
    """Give every audio, image and video file one row of text."""
    with plain_failures("Stopped. Finished files are saved, and the same command does the rest."):
        summary = tinyomni.run(**context.params | {"show_status": None})
    print(summary)
    if show_status and summary.preview is None:
        status(summary.out, config=config)
    raise typer.Exit(1 if summary.too_many_errors else 0)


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

    with plain_failures():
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
