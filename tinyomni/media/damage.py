"""Decodes past bad packets, and notes where the first one was."""

from typing import Any

import av

_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICS")


class Damage:
    """Bad packets count as damage once good ones follow. A tag, at the end or between joined files, is none."""

    def __init__(self) -> None:
        self.first_s: float | None = None
        self._failed_at: float | None = None
        self._is_reading = False  # not at first: a recording or a seek may well begin in mid-frame

    @property
    def is_failing(self) -> bool:
        return self._failed_at is not None

    def decode(self, packet: av.Packet, time: float) -> list[Any]:
        try:
            frames = packet.decode()
        except av.FFmpegError:
            if bytes(packet).startswith(_TAGS):
                self._is_reading = False
            self.note_failure(time)
            return []
        if frames and packet.size:
            self.note_good_packet()
        return frames

    def note_failure(self, time: float) -> None:
        if self._is_reading and self._failed_at is None:
            self._failed_at = time

    def note_good_packet(self) -> None:
        if self._failed_at is not None:
            self.note_loss(self._failed_at)
        self._is_reading, self._failed_at = True, None

    def note_loss(self, time: float) -> None:
        if self.first_s is None:
            self.first_s = time
