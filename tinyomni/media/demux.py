"""Opens a container so that it can open nothing else, and reads its packets past damage."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import IO

import av
from av.container import InputContainer
from av.stream import Stream

from tinyomni.media.limits import MAX_FRAME_PIXELS
from tinyomni.records.units import MediaError

_NOT_MEDIA = "not an audio, image or video file that can be read"
_TEXT_AS_VIDEO = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg would draw these as ANSI art
_SKIP_DAMAGE_QUIETLY = {"matroska,webm", "flv", "ogg"}  # only their log tells
_READ_AHEAD_BYTES = 2**17
_SEEK_MARGIN_S = 1.0  # codecs need some frames before the first that counts


class Demuxer:
    def __init__(self, container: InputContainer, file: IO[bytes], log: list[tuple[int, str, str]]) -> None:
        self.container, self.file, self.log, self.format = container, file, log, container.format.name
        self.origin = (container.start_time or 0) / av.time_base
        self.length_is_a_guess = any(text.startswith("Estimating duration") for _, _, text in log)
        self.ended_badly = False  # no good packet followed the last trouble

    def packets(
        self, streams: Sequence[Stream], start: float = 0, on_damage: Callable[[], None] = lambda: None
    ) -> Iterator[av.Packet]:
        for codec in filter(None, (stream.codec_context for stream in streams)):
            codec.thread_count = 1  # the pool has one decoder for each core
            codec.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        if start > _SEEK_MARGIN_S:
            self.container.seek(round((self.origin + start - _SEEK_MARGIN_S) * av.time_base))
        self.log.clear()
        failed_at = None
        while failed_at != (failed_at := self.file.tell()):  # each try must get further than the last
            try:
                for packet in self.container.demux(*streams):
                    if packet.size:
                        self.ended_badly = False
                    if self.log and self._has_complained():
                        self.ended_badly = not packet.size
                        on_damage()
                    yield packet
                return
            except av.FFmpegError:
                self.ended_badly = True
                on_damage()

    def locate(self, packet: av.Packet, earliest: int) -> int:
        """Where the packet just read lies in the file. Its own position may not count bytes that were skipped."""
        here = self.file.tell()
        start = self.file.seek(max(earliest, here - _READ_AHEAD_BYTES))
        found = self.file.read(max(0, here - start)).find(bytes(packet))
        self.file.seek(here)
        return earliest if found < 0 else start + found

    def _has_complained(self) -> bool:
        complained = any(level <= av.logging.ERROR and name == self.format for level, name, _ in self.log)
        self.log.clear()
        return complained and self.format in _SKIP_DAMAGE_QUIETLY


@contextmanager
def open_container(file: IO[bytes]) -> Iterator[Demuxer]:
    _log().clear()
    # With no protocol allowed, a playlist cannot make FFmpeg open another file or URL.
    options = {"protocol_whitelist": "none", "max_pixels": str(MAX_FRAME_PIXELS)}
    try:
        container = av.open(file, "r", options=options)
    except av.FFmpegError as error:
        raise MediaError(f"{_NOT_MEDIA} ({error.strerror})") from error
    with container:
        if container.format.name in _TEXT_AS_VIDEO:
            raise MediaError(_NOT_MEDIA)
        yield Demuxer(container, file, _log())


@cache
def _log() -> list[tuple[int, str, str]]:
    """FFmpeg's warnings, for the whole process. Whoever has just called it reads them, and clears them."""
    av.logging.set_level(av.logging.WARNING)
    av.logging.set_skip_repeated(False)
    return av.logging.Capture(local=False).__enter__()
