"""Tells a file that was cut short from one whose header is merely wrong."""

import io
from collections.abc import Sequence
from typing import IO

import av
from av.stream import Stream

from tinyomni.media.demux import Demuxer

_SHORTFALL_S, _SHORTFALL_SHARE = 0.5, 0.002
_ABSURD_RATIO = 1000  # a header that declares this many times what there is says nothing
# Matroska's length covers subtitles too, and these others' is read off their last bytes.
_NO_RELIABLE_LENGTH = {"matroska,webm", "mpegts", "mpeg", "ogg"}
_ENDS_IN_A_WHOLE_PACKET = {"aac", "flv", "mov,mp4,m4a,3gp,3g2,mj2"}  # an MP3 may end in padding or any kind of tag
_TAIL_BYTES = 2**16
_TS_PACKET_SIZES, _TS_SYNC = (188, 204), 0x47


def find_truncation(demuxer: Demuxer, streams: Sequence[Stream], end: float, last_packet_failed: bool) -> str | None:
    """For a file that has been read to its last byte, and so to `end` seconds."""
    declared = _declared_end(demuxer, streams)
    is_short = declared - end > max(_SHORTFALL_S, _SHORTFALL_SHARE * declared) and declared < _ABSURD_RATIO * end
    if is_short and not demuxer.length_is_a_guess and demuxer.format not in _NO_RELIABLE_LENGTH:
        return f"the file is truncated or damaged: it declares {declared:.1f} s, and has {end:.1f} s"
    is_cut = last_packet_failed and demuxer.format in _ENDS_IN_A_WHOLE_PACKET
    if is_cut or demuxer.ended_badly or _lacks_bytes(demuxer.file, demuxer.format):
        return f"the file is truncated at {end:.1f} s"
    return None


def _declared_end(demuxer: Demuxer, streams: Sequence[Stream]) -> float:
    lengths = [float(stream.duration * stream.time_base) for stream in streams if stream.duration and stream.time_base]
    return max(lengths, default=(demuxer.container.duration or 0) / av.time_base)


def _lacks_bytes(file: IO[bytes], format_name: str) -> bool:
    """FFmpeg reads these formats to wherever they stop, without a word."""
    size = file.seek(0, io.SEEK_END)
    if format_name in ("wav", "avi"):
        file.seek(4)
        declared = int.from_bytes(file.read(4), "little")
        is_unknown = declared >> 16 in (0x7FFF, 0x8000, 0xFFFF)  # what a program writes to a pipe
        return declared > size and not is_unknown
    if format_name not in ("ogg", "mpegts"):
        return False
    file.seek(max(0, size - _TAIL_BYTES))
    tail = file.read()
    if format_name == "mpegts":
        return all(tail[-length] != _TS_SYNC for length in _TS_PACKET_SIZES)
    page = tail[tail.rfind(b"OggS") :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
