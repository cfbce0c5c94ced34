"""The commands that run the model."""

from typing import Annotated, Any

import typer

import tinyomni
from tinyomni.cli.flags import with_flags
from tinyomni.cli.results import status
from tinyomni.cli.shared import Config, plain_failures
from tinyomni.config import JobConfig
from tinyomni.display import say
from tinyomni.settings import Settings

_STATUS = typer.Option("--status", help="End with the whole output's status.", rich_help_panel="Job")


@with_flags(JobConfig)
def run(config: Config = None, show_status: Annotated[bool, _STATUS] = False, **options: Any) -> None:
    """Give every audio, image and video file one row of text."""
    with plain_failures("Stopped. Finished files are saved, and the same command does the rest."):
        summary = tinyomni.run(config=config, **options)
    print(summary)
    if show_status and summary.preview is None:
        status(summary.out, config=config)
    raise typer.Exit(1 if summary.too_many_errors else 0)


@with_flags(Settings, only=("model", "whisper", "parakeet", "asr", "precision", "trust_remote_code", "max_pixels"))
def check_model(**options: Any) -> None:
    """Compare the engine with plain transformers on a model's own weights."""
    from tinyomni.check.verdict import Record, require_agreement

    with plain_failures():
        config = Settings.parse(options).resolve()
        choice = config.choice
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
