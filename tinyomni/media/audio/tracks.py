"""Chooses the audio track with the speech on it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from av.stream import Disposition

from tinyomni.media.audio.soundtrack import Soundtrack
from tinyomni.media.audio.voice import VoiceDetector
from tinyomni.media.demux import Demuxer, open_container
from tinyomni.media.source import Source
from tinyomni.records.entry import Entry
from tinyomni.records.units import MediaError, Sound
from tinyomni.records.window import FRAME_S, SURE_VOICE

# A track wins as soon as it has had this much voice. The default one may be a little later, but not much.
_DEFAULT_ENOUGH_S, _OTHER_ENOUGH_S = 3.0, 60.0
_DEFAULT_SHARE = 0.25  # of the best track's voice, which is all that the default needs in a short file


def choose_track(source: Source, demuxer: Demuxer, entry: Entry) -> int | None:
    streams = demuxer.container.streams.audio
    if entry.audio_track is not None:
        if entry.audio_track >= len(streams):
            raise MediaError(f"audio_track is {entry.audio_track}, but the file has {len(streams)} (the first is 0)")
        return entry.audio_track
    playable = [number for number, stream in enumerate(streams) if stream.codec_context is not None]
    if len(playable) < 2:
        return playable[0] if playable else 0 if streams else None
    default = next((number for number in playable if streams[number].disposition & Disposition.default), playable[0])
    detectors, voice_s = {number: VoiceDetector() for number in playable}, dict.fromkeys(playable, 0.0)
    for number, sound in listen(source, entry, playable):
        voice_s[number] += FRAME_S * np.count_nonzero(detectors[number](sound.samples) >= SURE_VOICE)
        if voice_s[number] >= (_DEFAULT_ENOUGH_S if number == default else _OTHER_ENOUGH_S):
            return number
    best = max(playable, key=voice_s.__getitem__)
    return default if voice_s[default] >= _DEFAULT_SHARE * voice_s[best] else best


def listen(source: Source, entry: Entry, numbers: list[int]) -> Iterator[tuple[int, Sound]]:
    """Those audio tracks' sound, through a reader of its own."""
    start, stop = entry.start or 0.0, entry.end or math.inf
    with source.open() as file, open_container(file) as demuxer:
        streams: dict[Any, tuple[int, Soundtrack]] = {}
        for number in numbers:
            stream = demuxer.container.streams.audio[number]
            streams[stream] = number, Soundtrack(demuxer, start, stop)
        for packet in demuxer.packets(list(streams), start):
            number, track = streams[packet.stream]
            yield from ((number, item) for item in track.push(packet) if isinstance(item, Sound) and len(item.samples))
            if all(track.end >= stop for _, track in streams.values()):
                break
        yield from ((n, sound) for n, track in streams.values() for sound in track.flush() if len(sound.samples))
