"""A media file on any storage, read by range. A failure of the storage is kept apart from a fault in the file."""

import io
from collections.abc import Callable
from typing import IO, Any

from fsspec.caching import BlockCache

from tinyomni.records.units import MediaError
from tinyomni.storage.locations import filesystem, is_remote, version_of
from tinyomni.storage.retries import retrying

_BLOCK_BYTES, _BLOCKS_KEPT = 4 * 2**20, 8
_LOCAL_BUFFER_BYTES = 2**18
_READINGS = 8  # a decoder that reads a file more often than this is going round in circles


class Source:
    def __init__(self, location: str, on_progress: Callable[[], None] = lambda: None) -> None:
        self.location, self.on_progress = location, on_progress
        self.failure: Exception | None = None  # kept, as a codec may swallow it or call it corruption
        self.storage, self.path = filesystem(location)
        info = self._info()
        if info["type"] == "directory":
            raise MediaError("this is a folder, not a file")
        if info["type"] == "other":
            raise MediaError("this is a device or a pipe, not a file")
        self.version, self._whole = version_of(info), None
        if info["size"] is None:  # a web server that streams its answers
            self._whole = retrying(lambda: self.storage.cat_file(self.path))
        self.size: int = info["size"] if self._whole is None else len(self._whole)
        if not self.size:
            raise MediaError("the file is empty")
        self.bytes_read = 0
        self.blocks = BlockCache(_BLOCK_BYTES, self._fetch, self.size, _BLOCKS_KEPT) if is_remote(location) else None

    def open(self) -> IO[bytes]:
        try:
            return io.BufferedReader(_Reader(self), _LOCAL_BUFFER_BYTES)
        except OSError as error:
            self.failure = error
            raise

    def fetch_start(self) -> None:
        if self.blocks is not None:
            self.blocks._fetch(0, 1)

    def has_changed(self) -> bool:
        """A single request got one whole version, so only a longer read can have mixed two."""
        is_one_request = self.blocks is not None and self.size <= _BLOCK_BYTES
        return not is_one_request and version_of(self._info()) != self.version

    def _info(self) -> dict[str, Any]:
        if not is_remote(self.location):
            return dict(self.storage.info(self.path))
        self.storage.invalidate_cache(self.path)
        return dict(retrying(lambda: self.storage.info(self.path)))

    def _fetch(self, start: int, end: int) -> bytes:
        end = min(end, self.size)
        if start >= end:
            return b""
        if self._whole is None:
            beyond = end + (end == self.size)  # one byte more shows whether the file has grown
            content: bytes = retrying(lambda: self.storage.cat_file(self.path, start=start, end=beyond))
            if len(content) == end - start:
                return content
            if len(content) != self.size:
                raise SourceChanged
            self._whole = content  # the server ignores ranges
        return self._whole[start:end]


class SourceChanged(Exception):
    """The file is not the one that was opened."""


class _Reader(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self.source, self.position = source, 0
        self.file: io.FileIO | None = None  # for `close`, should opening fail
        self.name = "media." + source.path.partition("?")[0].rpartition(".")[2][:8]  # a few formats have no signature
        self.file = io.FileIO(source.path) if source.blocks is None else None

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = max(0, offset + (0, self.position, self.source.size)[whence])
        return self.position

    def readinto(self, buffer: Any) -> int:
        source = self.source
        if source.failure is not None or self.position >= source.size:
            return 0
        try:
            content = self._read(len(buffer))
        except Exception as error:
            source.failure = error
            return 0
        buffer[: len(content)] = content
        self.position += len(content)
        source.bytes_read += len(content)
        if source.bytes_read < _READINGS * source.size:
            source.on_progress()
        return len(content)

    def _read(self, count: int) -> bytes:
        if self.file is None:
            assert self.source.blocks is not None
            return bytes(self.source.blocks._fetch(self.position, min(self.position + count, self.source.size)))
        self.file.seek(self.position)
        return self.file.read(count)

    def close(self) -> None:
        if self.file is not None:
            self.file.close()
        super().close()
