"""The job's options, validated once for the command line, Python and config files alike."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from tinyomni.errors import UsageError
from tinyomni.model.defaults import (
    DEFAULT_MODEL,
    FRAME_PIXELS,
    MAX_PIXELS,
    SPEECH_PROMPT,
    Asr,
    Precision,
)

Location = Annotated[
    str, BeforeValidator(lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v), Field(min_length=1)
]
Pixels = Annotated[int, Field(ge=64 * 64, le=4096 * 4096)]
PromptText = Annotated[str, Field(pattern=r"\S", max_length=4000)]
_STORAGE_OPTIONS = "storage_options must map names to values, such as `endpoint_url: https://s3.example.com`."


class ModelConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    model: Location = DEFAULT_MODEL
    whisper: Location | None = None
    asr: Asr | None = None
    precision: Precision = "auto"
    trust_remote_code: bool = False
    max_pixels: Pixels = MAX_PIXELS


class JobConfig(ModelConfig):
    """None stands for the chosen model's own default."""

    inputs: list[Location] = Field(min_length=1)
    out: Location
    root: Location | None = None
    language: Annotated[str, BeforeValidator(lambda v: "no" if v is False else str(v))] = "es"  # YAML's `no`
    window_s: float | None = Field(None, ge=2, le=30)
    word_times: bool = False
    thin_padding: bool = False
    second_opinion: bool = False
    av_captions: bool = False
    speech_prompt: PromptText = SPEECH_PROMPT
    image_prompt: PromptText | None = None
    video_prompt: PromptText | None = None
    max_speech_tokens: int | None = Field(None, ge=1, le=440)
    max_caption_tokens: int = Field(200, ge=1, le=2048)
    frame_pixels: Pixels = FRAME_PIXELS
    scene_frames: int | None = Field(None, ge=1, le=32)
    retry_failed: bool = False
    redo_stale: bool = False
    prune: bool = False
    max_prune: int | None = Field(None, ge=0)
    dry_run: bool = False
    max_errors: str = "5%"
    storage_options: dict[str, Any] = Field({}, repr=False)
    gpu_wait_s: float | None = Field(None, ge=0)
    gpus: int | None = Field(None, ge=0)
    actors_per_gpu: int = Field(1, ge=1, le=8)

    @field_validator("inputs", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | os.PathLike) else value

    @field_validator("max_errors")
    @classmethod
    def _count_or_share(cls, value: str) -> str:
        if not re.fullmatch(r"\d+|\d+(\.\d+)?%", value):
            raise ValueError("give a number of files, such as 10, or a share, such as 5%")
        return value

    def errors_allowed(self, files: int) -> float:
        return float(self.max_errors[:-1]) * files / 100 if self.max_errors.endswith("%") else int(self.max_errors)


def parse_options(kind: type[Any], options: Mapping[str, Any], file: str | os.PathLike[str] | None = None) -> Any:
    """Options that are not None override the file's."""
    given = read_options(file)
    try:
        return kind(**given | {name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        raise UsageError(" ".join(map(_explain, error.errors()))) from None


def read_options(file: str | os.PathLike[str] | None) -> dict[str, Any]:
    if not file:
        return {}
    try:
        with Path(file).open("rb") as stream:  # from a stream, errors give a line's number but not its secrets
            options = yaml.safe_load(stream) or {}
    except (OSError, yaml.YAMLError) as error:
        raise UsageError(f"The config file {file} cannot be read: {' '.join(str(error).split())}.") from None
    if not isinstance(options, dict):
        raise UsageError(f"The config file {file} must hold lines such as `model: lite`.")
    return {str(name).replace("-", "_"): value for name, value in options.items()}


def read_storage_options(file: str | os.PathLike[str] | None) -> dict[str, Any]:
    if not isinstance(options := read_options(file).get("storage_options") or {}, dict):
        raise UsageError(_STORAGE_OPTIONS)
    return options


def _explain(problem: Mapping[str, Any]) -> str:
    name = problem["loc"][0]
    option = "INPUT" if name == "inputs" else f"--{name.replace('_', '-')}"
    if problem["type"] == "missing":
        return f"Give {option}."
    if problem["type"] == "extra_forbidden":
        return f"There is no option {name}; --help lists them."
    if name == "storage_options":
        return _STORAGE_OPTIONS
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{option} cannot be {problem['input']!r:.80}: {reason}."
