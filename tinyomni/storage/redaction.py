"""Takes passwords, keys and signatures out of what is stored or shown."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from tinyomni.storage.locations import SCHEME, current_options, is_remote, is_web

_SECRET_NAME = re.compile(r"key|secret|token|passw|credential|connection_string|authorization", re.IGNORECASE)
_CREDENTIAL_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AZURE_STORAGE_ACCOUNT_KEY")
_SHORTEST_SECRET = 8
_SIGNATURE = re.compile(r"x-amz-.*|x-goog-.*|signature|sig|token|access_token|__token__", re.IGNORECASE)
# These change with each signing (CloudFront, S3 and Azure), but mean something else in an unsigned URL.
_SIGNING_DETAIL = re.compile(
    r"expires|policy|key-pair-id|awsaccesskeyid|googleaccessid|s[vprtesi]|sip|spr|srt|sdd|ses|sk[a-z]+", re.IGNORECASE
)


def storable(location: str) -> str:
    """The location as it may be written to a row or a log. Bytes of a file name that are not UTF-8 are spelled out."""
    if location.isascii() and "://" not in location:
        return location
    return _without_secrets(location).encode(errors="surrogateescape").decode(errors="backslashreplace")


def _without_secrets(location: str) -> str:
    """The location less any password or signature. Other query parameters may tell files apart, and stay."""
    if not is_remote(location):
        return location
    location = re.sub(r"://[^/@]*:[^/]*@", "://", location, count=1)
    if not is_web(location):
        return location
    url = urlsplit(location)
    parameters = [(parameter.partition("=")[0], parameter) for parameter in url.query.split("&")]
    if not any(_SIGNATURE.fullmatch(name) for name, _ in parameters):
        return location
    kept = [text for name, text in parameters if not (_SIGNATURE.fullmatch(name) or _SIGNING_DETAIL.fullmatch(name))]
    return url._replace(query="&".join(kept)).geturl()


def redact(text: str) -> str:
    """Free text, such as a library's message, with the secrets taken out of every URL in it."""
    return (
        re.sub(SCHEME.pattern + r"[^\s'\"<>]+", lambda url: _without_secrets(url[0]), text) if "://" in text else text
    )


def explain(error: BaseException) -> str:
    """A storage library's message, without the credentials that it may quote."""
    text = redact(" ".join(str(getattr(error, "strerror", None) or error).split())) or type(error).__name__
    for secret in [*_secrets(current_options()), *(os.environ.get(name, "") for name in _CREDENTIAL_VARIABLES)]:
        text = text.replace(secret, "...") if len(secret) >= _SHORTEST_SECRET else text
    return text


def _secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        yield from _secrets(value) if isinstance(value, Mapping) else [str(value)] if _SECRET_NAME.search(name) else []
