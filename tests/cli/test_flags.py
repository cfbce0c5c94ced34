"""Flags, help and YAML all come from the options' fields."""

from typing import Annotated

import pytest
import typer
import yaml
from typer.testing import CliRunner

import tinyomni
from tests.outputs import command
from tinyomni.cli import app
from tinyomni.cli.flags import with_flags
from tinyomni.config import JobConfig
from tinyomni.exports.config import ExportConfig
from tinyomni.options import errors_allowed, flag, option
from tinyomni.settings import SPEECH, Settings, effects_of


def test_options_override_the_config_file(tmp_path):
    (file := tmp_path / "job.yaml").write_text(
        "inputs: media\nout: a\nmax-errors: 3\nlanguage: no\nwindow_s: 5\ngpus:\n"
    )
    job = JobConfig.parse({"out": "b", "window_s": None}, file)
    assert (job.inputs, job.out, job.max_errors, job.language, job.window_s) == (["media"], "b", "3", "no", 5)


def test_a_flag_turns_off_a_yaml_true(media, tmp_path, quick, no_ray):
    (file := tmp_path / "job.yaml").write_text(yaml.safe_dump(quick | {"word_times": True, "dry_run": True}))
    assert "Dry run" in command("run", media, "--out", tmp_path / "out", "--config", file).stdout
    command("run", media, "--out", tmp_path / "out", "--config", file, "--no-dry-run", "--no-word-times")
    segments = [each for row in tinyomni.read(tmp_path / "out").to_pylist() for each in row["segments"] or []]
    assert segments and all(segment["words"] is None for segment in segments)


@pytest.mark.parametrize(("name", "kind"), [("run", JobConfig), ("export", ExportConfig)])
def test_help_lists_every_option(name, kind):
    shown = CliRunner().invoke(app, [name, "--help"], env={"COLUMNS": "250"}).stdout
    for field in kind.model_fields.keys() - {"inputs", "uri", "storage_options"}:
        assert flag(field) in shown and kind.model_fields[field].description in shown


def test_one_field_gives_a_flag_and_its_staleness():
    class Grown(Settings):
        beams: Annotated[int, SPEECH] = option(1, "How many.", "Speech", ge=1)

    @(own := typer.Typer()).command()
    @with_flags(Grown)
    def show(**options):
        print(Grown.parse(options).beams)

    assert CliRunner().invoke(own, ["--beams", "4"]).stdout == "4\n"
    assert effects_of(Grown)["beams"] == [SPEECH]


def test_a_setting_must_say_what_it_affects():
    class Careless(Settings):
        beams: int = option(1, "How many.", "Speech")

    with pytest.raises(TypeError, match="beams does not say which text it affects"):
        effects_of(Careless)


@pytest.mark.parametrize(("given", "allowed"), [(1, 1), ("2", 2), ("0", 0), ("2.5%", 5), (0.5, 100), ("100%", 200)])
def test_max_errors_means_the_same_for_run_and_export(given, allowed):
    job = JobConfig.parse({"inputs": "a", "out": "b", "max_errors": given})
    export = ExportConfig.parse({"uri": "b", "to": "c", "format": "hf", "max_errors": given})
    assert errors_allowed(job.max_errors, 200) == errors_allowed(export.max_errors, 200) == allowed
