"""Which text a change of settings puts out of date."""

from collections.abc import Collection
from typing import Any

from tinyomni.records.entry import SOURCE_COLUMNS, Entry
from tinyomni.records.units import Role
from tinyomni.settings import EFFECTS, ResolvedSettings, Stored

OVERRIDING_COLUMNS = sorted({effect.unless_row_has for own in EFFECTS.values() for effect in own} - {""})


class Staleness:
    def __init__(self, settings: ResolvedSettings) -> None:
        self.current, self.customized = settings.stored(), settings.customized

    def changed(self, old: Stored) -> set[str]:
        """A setting that is newer than the text has changed only if the user asks for other than its default."""
        return {
            name for name, now in self.current.items() if (old[name] != now if name in old else name in self.customized)
        }

    def causes(self, old: Stored, role: Role, filled_columns: Collection[str]) -> set[str]:
        """The changed settings that decide this role's text, in a row with a value in those columns."""
        return {
            name
            for name in self.changed(old)
            for effect in EFFECTS[name]
            if role in effect.roles and effect.when(old) and effect.unless_row_has not in filled_columns
        }

    def is_stale(self, old: Stored, role: Role, entry: Entry) -> bool:
        return bool(self.causes(old, role, filled_columns(entry.source)))


def filled_columns(source: tuple[Any, ...]) -> tuple[str, ...]:
    """Those of a row's source columns that override a setting."""
    return tuple(name for name in OVERRIDING_COLUMNS if source[SOURCE_COLUMNS.index(name)])


def roles_of(kind: str | None, has_duration: bool, has_sound: bool) -> tuple[Role, ...]:
    if kind == "image":
        return ("scene",) if has_duration else ("page",)
    return ("speech",) if kind == "audio" else ("speech", "scene") if has_sound else ("scene",)
