"""Paths and URIs: where they point, and how they may be written down."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import fsspec
from fsspec.implementations.local import LocalFileSystem

from tinyomni.errors import JobError, UsageError

_options: dict[str, Any] = {}
_STAMPS = ("ETag", "etag", "mtime", "Last-Modified", "last_modified")
_SECRET_NAME = re.compile(r"key|secret|token|passw|credential|connection_string|authorization", re.IGNORECASE)
_CREDENTIAL_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AZURE_STORAGE_ACCOUNT_KEY")
_SHORTEST_SECRET = 8
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_SIGNATURE = re.compile(r"x-amz-.*|x-goog-.*|signature|sig|token|access_token|__token__", re.IGNORECASE)
# These change with each signing (CloudFront, S3 and Azure), but mean something else in an unsigned URL.
_SIGNING_DETAIL = re.compile(
    r"expires|policy|key-pair-id|awsaccesskeyid|googleaccessid|s[vprtesi]|sip|spr|srt|sdd|ses|sk[a-z]+", re.IGNORECASE
)


def is_remote(location: str) -> bool:
    return "://" in location and bool(_SCHEME.match(location)) and not location.startswith("file://")


def is_web(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


@contextmanager
def storage_options(options: Mapping[str, Any] | None) -> Iterator[None]:
    """Options for the file systems of this process: by protocol, or, at the top level, for every bucket."""
    before = dict(_options)
    _options.update(options or {})
    try:
        yield
    finally:
        _options.clear()
        _options.update(before)


def filesystem(location: str) -> tuple[fsspec.AbstractFileSystem, str]:
    if not is_remote(location):  # as is: fsspec would read "::" in a name as a chain of file systems
        return LocalFileSystem(), os.path.abspath(location)  # noqa: PTH100
    if is_web(location):  # a signature covers the URL exactly as it is spelled
        shared: dict[str, Any] = {"encoded": True} if "%" in location else {}
    else:
        shared = {name: value for name, value in _options.items() if name not in fsspec.available_protocols()}
    return fsspec.url_to_fs(location, **shared | _options.get(location.partition("://")[0], {}))


def version_of(info: Mapping[str, Any]) -> str:
    """From a file system's facts about a file, what changes when it is replaced."""
    stamp = next((info[key] for key in _STAMPS if info.get(key)), "")
    return f"{info['size']}:{stamp}".replace('"', "")  # a listing and a HEAD may quote an ETag differently


def job_folder() -> str | None:
    """Ray's temporary copy of a submitted job's working folder. Each node has its own, under another name."""
    folder = Path.cwd()
    return str(folder) if folder.parent.name == "working_dir_files" else None


def resolve(location: str, base: str = "") -> str:
    """Makes a location absolute. One inside the job's folder stays relative, to mean the same on every node."""
    if is_remote(location):
        return location
    if is_remote(base) and not location.startswith(("/", "file://")):
        scheme, _, folder = base.partition("://")
        return f"{scheme}://{os.path.normpath(f'{folder}/{location}')}"
    path = location if location.startswith("/") else f"{base}/{location}"
    if not base.startswith("/") or location.startswith(("~", "file://")):
        path = os.path.expanduser(location.removeprefix("file://"))  # noqa: PTH111
        path = os.path.abspath(os.path.join(base, path))  # noqa: PTH100, PTH118
    path = os.path.normpath(path)  # pathlib is too slow for a million rows
    if "working_dir_files" in path and (job := job_folder()) and Path(path).is_relative_to(job):
        return os.path.relpath(path, job)
    return path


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
        re.sub(_SCHEME.pattern + r"[^\s'\"<>]+", lambda url: _without_secrets(url[0]), text) if "://" in text else text
    )


def explain(error: BaseException) -> str:
    """A storage library's message, without the credentials that it may quote."""
    text = redact(" ".join(str(getattr(error, "strerror", None) or error).split())) or type(error).__name__
    for secret in [*_secrets(_options), *(os.environ.get(name, "") for name in _CREDENTIAL_VARIABLES)]:
        text = text.replace(secret, "...") if len(secret) >= _SHORTEST_SECRET else text
    return text


def _secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        yield from _secrets(value) if isinstance(value, Mapping) else [str(value)] if _SECRET_NAME.search(name) else []


@contextmanager
def storage_errors(what: str, advice: str, kind: type[Exception] = UsageError) -> Iterator[None]:
    """Turns whatever a storage library raises into one sentence."""
    try:
        yield
    except UsageError, JobError:
        raise
    except Exception as error:
        cause = "it does not exist" if isinstance(error, FileNotFoundError) else explain(error)
        if isinstance(error, ImportError):
            advice = "Install tinyomni's s3, gcs or azure extra"
        raise kind(redact(f"{what} ({cause}). {advice}.")) from None
