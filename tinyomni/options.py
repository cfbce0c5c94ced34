"""How an option is declared, and how the command line, Python and YAML files are validated against it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from tinyomni.errors import UsageError

_STORAGE_OPTIONS = "storage_options must map names to values, such as `endpoint_url: https://s3.example.com`."


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _count_or_share(value: str) -> str:
    if not re.fullmatch(r"\d+|\d+(\.\d+)?%|0\.\d+", value):
        raise ValueError("give a number of files, such as 10, or a share, such as 5%")
    return value


Location = Annotated[str, BeforeValidator(_path_as_text), Field(min_length=1)]
Pixels = Annotated[int, Field(ge=64 * 64, le=4096 * 4096)]
ErrorLimit = Annotated[str, AfterValidator(_count_or_share)]
StorageOptions = Annotated[dict[str, Any], Field(repr=False)]


def errors_allowed(limit: str, files: int) -> float:
    if limit.isdecimal():
        return int(limit)
    share = float(limit[:-1]) / 100 if limit.endswith("%") else float(limit)
    return share * files


@dataclass(frozen=True)
class Help:
    """How a field appears on the command line. A field without one is only for YAML and Python."""

    group: str | None  # None for a positional argument
    shown_default: str | None = None  # where the default is not a plain value
    metavar: str | None = None


def option(
    default: Any, text: str, group: str | None, shown: str | None = None, metavar: str | None = None, **checks: Any
) -> Any:
    """A field with a flag. `...` as the default makes it required, and `checks` are pydantic's."""
    field = Field(default, description=text, **checks)
    field.metadata.append(Help(group, shown, metavar))
    return field


def markers[T](field: FieldInfo, kind: type[T]) -> list[T]:
    return [marker for marker in field.metadata if isinstance(marker, kind)]


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @classmethod
    def parse(cls, options: Mapping[str, Any], file: str | os.PathLike[str] | None = None) -> Self:
        """The options override the file's. In both, None means that an option is not given."""
        pairs = [*read_options(file).items(), *options.items()]
        try:
            return cls.model_validate({name: value for name, value in pairs if value is not None})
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
    label = "INPUT" if name == "inputs" else flag(name)
    if problem["type"] == "missing":
        return f"Give {label}."
    if problem["type"] == "extra_forbidden":
        return f"There is no option {name}; --help lists them."
    if name == "storage_options":
        return _STORAGE_OPTIONS
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{label} cannot be {problem['input']!r:.80}: {reason}."
