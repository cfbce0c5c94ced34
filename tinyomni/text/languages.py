"""A language as people write it (ES, es-MX, spa, Spanish, inglés), to Whisper's code for it."""

import re
from functools import cache

_WHISPERS_OWN = {"nb": "no", "fil": "tl", "jv": "jw"}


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
