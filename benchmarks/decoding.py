"""Files to model input on one core, against decord, librosa and Pillow."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import av
import decord
import librosa
import numpy as np
import transformers
from faster_whisper.vad import get_speech_timestamps
from PIL import Image, ImageOps
from threadpoolctl import threadpool_limits

from benchmarks.timing import Row, seconds
from tinyomni.catalog.manifest import make_entry
from tinyomni.media.decode import decode
from tinyomni.model.hub.defaults import FRAME_PIXELS, MAX_PIXELS
from tinyomni.records.geometry import Geometry
from tinyomni.records.units import DecodeSettings, MediaInfo

_SETTINGS = DecodeSettings(30, 80, Geometry(32, 0, MAX_PIXELS, 3), Geometry(32, 0, FRAME_PIXELS, 3), 8)
_FOOTAGE = {"steady shot": "bottle-detection.mp4", "action film": "tears-of-steel-battle-clip-medium.webm"}
_KEYFRAMES = {"every second": "keyint=25:scenecut=0", "as x264 chooses": "keyint=250"}
_FRAMES, _REPEATS, _RATE = 750, 3, 16_000


def rows(corpus: Path) -> Iterator[Row]:
    with threadpool_limits(1), tempfile.TemporaryDirectory() as scratch:
        for footage, name in _FOOTAGE.items():
            for keyframes, parameters in _KEYFRAMES.items():
                film = [_to_1080p(corpus / "video" / name, Path(scratch, "film.mp4"), parameters)]
                work = f"30 s of 1080p H.264, {footage}, keyframes {keyframes}"
                yield Row(work, _ours_s(film), "decord, 1 frame/s", seconds(partial(_decord, film[0]), _REPEATS))

        extractor = transformers.WhisperFeatureExtractor()
        for work, pattern in (("Short clip to mels", "common_voice_es*"), ("Long recording to mels", "long_*")):
            paths = sorted((corpus / "speech").glob(pattern))
            peer_s = seconds(partial(_librosa, paths, extractor), _REPEATS) / len(paths)
            yield Row(work, _ours_s(paths), "librosa + Silero + Whisper's extractor", peer_s)

        photo = corpus / "images/IMG_20200124_231153.jpg"
        yield Row("12 MP JPEG to pixels", _ours_s([photo]), "Pillow", seconds(partial(_pillow, photo), _REPEATS))

    listed = (line for name in ("video", "formats") for line in _listing(corpus / name))
    videos = [path for path, kind in listed if kind == "video"]
    opened = sum(not _ours(path).problems for path in videos), sum(map(_decord_reads, videos))
    print("Of {} videos, PyAV reads {} and decord {}.".format(len(videos), *opened))


def _listing(folder: Path) -> Iterator[tuple[Path, str]]:
    for facts in map(json.loads, (folder / "files.jsonl").read_text().splitlines()):
        yield folder / facts["path"], facts["kind"]


def _ours(path: Path) -> MediaInfo:
    *_, info = decode(make_entry(str(path)), _SETTINGS)
    assert isinstance(info, MediaInfo)
    return info


def _ours_s(paths: Sequence[Path]) -> float:
    assert not _ours(paths[0]).problems
    return seconds(lambda: list(map(_ours, paths)), _REPEATS) / len(paths)


def _to_1080p(source: Path, target: Path, parameters: str) -> Path:
    with av.open(source) as reader, av.open(target, "w") as writer:
        options = {"preset": "veryfast", "crf": "20", "x264-params": parameters}
        stream = writer.add_stream("libx264", 25, options, width=1920, height=1080)
        for frame in islice(reader.decode(video=0), _FRAMES):
            planes = frame.reformat(1920, 1080, "yuv420p").to_ndarray()  # a new frame, without its time and type
            writer.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        writer.mux(stream.encode(None))
    return target


def _decord(path: Path) -> None:
    reader = decord.VideoReader(str(path), width=640, height=352, num_threads=1)
    reader.get_batch(list(range(0, len(reader), max(1, round(reader.get_avg_fps()))))).asnumpy()


def _decord_reads(path: Path) -> bool:
    with suppress(Exception):
        _decord(path)
        return True
    return False


def _librosa(paths: Sequence[Path], extractor: transformers.WhisperFeatureExtractor) -> None:
    for path in paths:
        sound = librosa.load(path, sr=_RATE)[0]
        get_speech_timestamps(sound)
        for start in range(0, len(sound), 30 * _RATE):
            extractor(sound[start : start + 30 * _RATE], sampling_rate=_RATE)


def _pillow(path: Path) -> np.ndarray:
    image = Image.open(path)
    ImageOps.exif_transpose(image, in_place=True)
    return np.asarray(image.resize(_SETTINGS.picture.fit(*image.size), Image.Resampling.BICUBIC))
