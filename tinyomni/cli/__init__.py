"""The command line. Commands import what they need when they run, so that --help is quick."""

from typing import Annotated

import typer

import tinyomni
from tinyomni.cli import job, results, training

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (job.run, job.check_model, results.status, results.export, results.report, results.search):
    app.command()(command)
app.command("eval")(results.evaluate)
app.add_typer(training.app, name="train")


@app.callback(invoke_without_command=True)
def main(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Transcribe and caption media archives into Parquet."""
    if version:
        print(tinyomni.__version__)
        raise typer.Exit
