"""One file to its units and its MediaInfo."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile

import av

from tinyomni.media.container import decode_container
from tinyomni.media.limits import MAX_DECODER_BYTES
from tinyomni.media.source import Source, SourceChanged
from tinyomni.media.stills.image import decode_image, open_image
from tinyomni.records.entry import Entry
from tinyomni.records.units import DecodeSettings, MediaError, MediaInfo, Unit
from tinyomni.storage.redaction import explain


def decode(
    entry: Entry, settings: DecodeSettings, find: Callable[[str], Source] = Source
) -> Iterator[Unit | MediaInfo]:
    """Never raises: whatever goes wrong is reported in the MediaInfo."""
    info, resumed = MediaInfo(), time.perf_counter()
    for unit in _units(entry, settings, info, find):
        info.decode_s += time.perf_counter() - resumed
        is_prompted = unit.role != "speech" or info.kind == "audio"  # a video's prompt is about its pictures
        prompt = entry.prompt if is_prompted else None
        yield replace(
            unit, language=entry.language, prompt=prompt, terms=entry.terms, source_version=info.source_version
        )
        resumed = time.perf_counter()
    info.decode_s += time.perf_counter() - resumed
    yield info


def _units(entry: Entry, settings: DecodeSettings, info: MediaInfo, find: Callable[[str], Source]) -> Iterator[Unit]:
    try:
        source = find(entry.location)
        info.source_version = source.version
        # After a failed read, what the codecs flush is cut short.
        yield from takewhile(lambda _: source.failure is None, _read(source, entry, settings, info))
        if source.failure is not None:
            raise source.failure
        if source.has_changed():
            raise SourceChanged
    except MediaError as error:
        info.problems = [str(error)]
    except SourceChanged:
        info.problems, info.has_changed = ["the file changed while it was read"], True
    except Exception as error:
        info.problems, info.is_transient = [_explain_storage(error)], True


def _read(source: Source, entry: Entry, settings: DecodeSettings, info: MediaInfo) -> Iterator[Unit]:
    try:
        with source.open() as file:
            if (image := open_image(file)) is not None:
                yield from decode_image(image, settings, info)
                return
        yield from decode_container(source, entry, settings, info)
    except Exception as error:
        info.problems.append(_explain(error))


def _explain(error: Exception) -> str:
    match error:
        case MediaError():
            return str(error)
        case MemoryError():
            return f"decoding the file needs more than the limit of {MAX_DECODER_BYTES // 2**30} GiB"
        case av.FFmpegError():
            return f"the file cannot be decoded ({error.strerror})"
        case _:
            return f"the file cannot be read ({explain(error)})"


def _explain_storage(error: Exception) -> str:
    match error:
        case FileNotFoundError():
            return "the file does not exist or cannot be reached"
        case PermissionError():
            return "permission to read the file was denied"
        case _:
            return f"the storage failed ({explain(error)})"
