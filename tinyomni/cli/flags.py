"""Gives a command its flags from the fields of a class of options."""

import inspect
from collections.abc import Callable, Collection, Iterator
from typing import Annotated, Any, get_args, get_origin

import typer
from pydantic import BeforeValidator
from pydantic.fields import FieldInfo

from tinyomni.options import Help, Options, flag, markers


def with_flags[F: Callable[..., None]](kind: type[Options], only: Collection[str] | None = None) -> Callable[[F], F]:
    """The command takes them as **options. One that is not given is None, so that a config file can fill it."""

    def decorate(command: F) -> F:
        own = [each for each in inspect.signature(command).parameters.values() if each.kind is not each.VAR_KEYWORD]
        fields = {name: field for name, field in kind.model_fields.items() if only is None or name in only}
        derived = [_parameter(name, field) for name, field in fields.items() if markers(field, Help)]
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in own] + derived
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    (shown,), parts = markers(field, Help), list(_flattened(field.annotation))
    kind: Any = next((each for each in (bool, int, float) if each in parts), str)
    if BeforeValidator in map(type, [*field.metadata, *parts]):  # it parses text of its own, such as "5%"
        kind = str
    if shown.group is None:
        kind = list[str] if get_origin(field.annotation) is list else str
        info = typer.Argument(metavar=shown.metavar, help=field.description, show_default=False)
    else:
        choices = "|".join(each for each in parts if isinstance(each, str))
        info = typer.Option(
            f"{flag(name)}/{flag(f'no_{name}')}" if kind is bool else flag(name),
            help=field.description,
            show_default=shown.shown_default or _shown(field),
            rich_help_panel=shown.group,
            metavar=shown.metavar or choices or None,
        )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, info]
    )


def _flattened(annotation: Any) -> Iterator[Any]:
    """The types, literal values and markers in an annotation."""
    if not get_args(annotation):
        yield annotation
    for inner in get_args(annotation):
        yield from _flattened(inner)


def _shown(field: FieldInfo) -> str | bool:
    if isinstance(field.default, dict):
        return "; ".join(f"{case}: {value}" for case, value in field.default.items())
    return not (field.is_required() or field.default is None or field.default is False) and str(field.default)
