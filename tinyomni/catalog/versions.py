"""Finds each file's current version, from as few requests as will do."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import batched

from fsspec import AbstractFileSystem

from tinyomni.storage.locations import filesystem, is_remote, is_web, version_of
from tinyomni.storage.retries import LISTING_DEADLINE_S, retrying

ABSENT = "absent"
_REQUESTS_AT_ONCE, _ASKED_TOGETHER = 32, 1024
_FEW_FILES = 16  # for which a listing, perhaps of millions of others, is not worth it
_FEW_FOLDERS, _FILES_PER_LISTING = 8, 100


def current_versions(locations: Iterable[str]) -> dict[str, str]:
    """ABSENT for a file that surely is not there. One that cannot be looked at is left out."""
    versions: dict[str, str] = {}
    buckets: dict[str, set[str]] = defaultdict(set)
    for location in locations:
        if is_remote(location):
            scheme, _, rest = location.partition("://")
            buckets[f"{scheme}://{rest.partition('/')[0]}"].add(location)
        elif version := _local_version(location):
            versions[location] = version
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        for bucket, wanted in buckets.items():
            if len(wanted) > _FEW_FILES and not is_web(bucket):
                with suppress(Exception):  # then so will the listings
                    prepare_to_list(filesystem(bucket)[0])
                folders, is_deep = _folders_to_list(bucket, wanted)
                for listed in threads.map(partial(_list, is_deep=is_deep), folders, folders.values()):
                    versions |= listed
            unknown = [location for location in wanted if location not in versions]
            for some in batched(unknown, _ASKED_TOGETHER, strict=False):
                if not any(answers := list(threads.map(_ask, some))):
                    break  # the storage is out of reach, and the rest would fail as well
                versions.update((location, version) for location, version in zip(some, answers, strict=True) if version)
    return versions


def _local_version(path: str) -> str | None:
    try:
        facts = os.stat(path)  # noqa: PTH116 (pathlib and fsspec are too slow for a million files)
    except (OSError, ValueError) as error:
        return ABSENT if isinstance(error, FileNotFoundError) else None
    return version_of({"size": facts.st_size, "mtime": facts.st_mtime})


def _folders_to_list(bucket: str, locations: Collection[str]) -> tuple[dict[str, list[str]], bool]:
    """Folders with their files, and whether they are further up, as they must be where each holds only a few."""
    folders: dict[str, list[str]] = defaultdict(list)
    for location in locations:
        folders[posixpath.dirname(location)].append(location)
    is_deep = False
    while len(folders) > max(_FEW_FOLDERS, len(locations) / _FILES_PER_LISTING):
        deepest, is_deep = max(folder.count("/") for folder in folders), True
        parents: dict[str, list[str]] = defaultdict(list)
        for folder, files in folders.items():
            parents[posixpath.dirname(folder) if folder.count("/") == deepest and folder != bucket else folder] += files
        folders = parents
    return folders, is_deep


def _list(folder: str, wanted: list[str], is_deep: bool) -> dict[str, str]:
    try:
        storage, root = filesystem(folder)
        listed = retrying(
            lambda: storage.find(root, detail=True).values() if is_deep else storage.ls(root, detail=True),
            LISTING_DEADLINE_S,
        )
        storage.invalidate_cache(root)  # or it would keep every listing
    except FileNotFoundError:
        listed = []
    except Exception:  # credentials may allow reading but not listing
        return {}
    versions = {folder + info["name"].removeprefix(root): version_of(info) for info in listed}
    return {location: versions.get(location, ABSENT) for location in wanted}


def prepare_to_list(storage: AbstractFileSystem) -> None:
    storage.invalidate_cache()
    if "s3" in storage.protocol:  # botocore's reader of dates takes five sixths of a listing's time
        from botocore.utils import parse_timestamp

        def parse(text: str) -> datetime:
            return datetime.fromisoformat(text) if text.endswith("Z") else parse_timestamp(text)

        storage.connect()
        storage.session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=parse)


def _ask(location: str) -> str | None:
    try:
        storage, path = filesystem(location)
        storage.invalidate_cache(path)
        return version_of(storage.info(path))
    except Exception as error:
        # A web server's every failure is called a missing file.
        return ABSENT if isinstance(error, FileNotFoundError) and not is_web(location) else None
