"""Decodes an example into the request that the job would make of the same media."""

from contextlib import closing
from dataclasses import replace

import numpy as np
from PIL import Image

from tinyomni.media.audio.tracks import listen
from tinyomni.media.child import DecoderProcess
from tinyomni.media.source import Source
from tinyomni.media.stills.image import to_picture
from tinyomni.media.video.interleave import Interleaver
from tinyomni.model.hub.defaults import AV_PROMPT
from tinyomni.records.entry import Entry
from tinyomni.records.request import Clip, Media, Picture, Request, Speech
from tinyomni.records.units import MediaError, MediaInfo, Role, Unit
from tinyomni.records.window import Window
from tinyomni.settings import ResolvedSettings
from tinyomni.storage.redaction import explain
from tinyomni.train.examples import Example

LONGEST_SPEECH_S = 30.0


class Requests:
    def __init__(self, settings: ResolvedSettings) -> None:
        self.prompts, self.decoding = settings.prompts, settings.decoding()
        self.decoder = DecoderProcess(replace(self.decoding, window_s=LONGEST_SPEECH_S))

    def close(self) -> None:
        self.decoder.close()

    def __call__(self, example: Example) -> Request:
        """Raises MediaError for one that cannot be used."""
        parts: list[Media | str] = []
        if example.frames:
            parts += self._scene(example)
        else:
            if example.picture:
                parts.append(self._only_unit(example.picture, ("page", "scene")))
            if example.sound:
                parts.append(self._only_unit(example.sound, ("speech",) if example.picture else ("speech", "page")))
        kinds, prompts = {type(part) for part in parts}, self.prompts
        usual = {Speech: prompts["speech"], Picture: prompts["page"], Clip: prompts["scene"]}
        prompt = example.prompt or (usual[kinds.pop()] if len(kinds) == 1 else AV_PROMPT)
        return Request((*parts, prompt), 0)

    def _only_unit(self, entry: Entry, roles: tuple[Role, ...]) -> Media:
        units: list[Unit] = []
        with closing(self.decoder.decode(entry)) as items:
            for item in items:
                if isinstance(item, MediaInfo) and item.problems:
                    raise MediaError(item.problems[0])
                if isinstance(item, Unit) and item.role in roles and item.media is not None:
                    units.append(item)
                if len(telling := [u for u in units if not isinstance(u.media, Window) or u.media.voice_s]) > 1:
                    raise MediaError(_too_much(roles[0]))  # one label cannot be divided among them
        if len(units := telling or units) != 1:
            raise MediaError(f"it has no {'speech' if 'speech' in roles else 'picture'}")
        media = units[0].media
        assert isinstance(media, Window | Picture | Clip)
        if not isinstance(media, Window):
            return media
        assert media.mel is not None
        return Speech(media.mel)

    def _scene(self, example: Example) -> tuple[Media | str, ...]:
        settings, (start, end) = self.decoding, example.span
        try:
            times, locations = zip(*example.frames, strict=True)
            frames = [to_picture(Image.open(Source(each).open()), settings.frame).pixels for each in locations]
            clip = Clip(np.stack(frames), times)
            if example.sound is None:
                return (clip,)
            heard = listen(Source(example.sound.location), example.sound, [0])
            sounds = (replace(sound, start=start + sound.start) for _, sound in heard)
            media = Interleaver(sounds, settings)(Unit("scene", clip, start, end)).media
        except Exception as error:
            raise MediaError(f"the scene cannot be read ({explain(error)})") from error
        assert isinstance(media, tuple)
        return media


def _too_much(role: Role) -> str:
    what = f"over {LONGEST_SPEECH_S:g} s of speech" if role == "speech" else "several scenes or pages"
    return f"it has {what}. Give each part a row, with start and end"
