"""Languages by Whisper's codes: how people write them (ES, es-MX, spa, inglés), and which sound alike."""

import re
from functools import cache

_WHISPERS_OWN = {"nb": "no", "fil": "tl", "jv": "jw"}
_RELATED_LANGUAGES = [
    {"es", "pt", "gl", "ca", "it", "oc", "la", "eu", "el"},  # the last two only sound alike
    {"da", "no", "nn", "sv"},
    {"bs", "hr", "sr", "sl"},
    {"be", "ru", "uk"},
    {"cs", "sk"},
    {"af", "nl"},
    {"hi", "ur"},
    {"id", "ms"},
]


@cache
def language_code(text: str) -> str | None:
    text = text.strip().lower()
    if text == "auto" or re.fullmatch("[a-z]{2}", text):
        return _WHISPERS_OWN.get(text, text)
    code = _codes().get(text) or _codes().get(re.split(r"[-_(]", text)[0].strip())
    return code and _WHISPERS_OWN.get(code, code)


@cache
def _codes() -> dict[str, str]:
    from babel import Locale  # its tables take a while to load, and plain codes need none
    from babel.core import get_global

    codes: dict[str, str] = {str(code): str(code) for code in Locale("en").languages}
    codes |= {name.lower(): str(code) for speaker in ("es", "en") for code, name in Locale(speaker).languages.items()}
    codes |= {alias: str(code) for alias, code in get_global("language_aliases").items() if len(alias) == 3}
    return {name: code.partition("_")[0] for name, code in codes.items()} | {"castellano": "es"}


def relatives(language: str) -> set[str]:
    """The language, and those that are easily taken for it."""
    return next((group for group in _RELATED_LANGUAGES if language in group), {language})
