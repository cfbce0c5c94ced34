"""Still images, their pages and animations, as a viewer shows them."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, ImageSequence, UnidentifiedImageError

from tinyomni.media.hdr import HLG, PQ, tone_map
from tinyomni.media.limits import MAX_IMAGE_PIXELS, MAX_PAGES
from tinyomni.media.video.scenes import Scenes, is_blank
from tinyomni.records.geometry import Geometry
from tinyomni.records.request import Picture
from tinyomni.records.units import DecodeSettings, MediaError, MediaInfo, Unit

# Not all of Pillow's formats: EPS starts Ghostscript, and MPEG is video. FFmpeg is tried on the rest.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "AVIF", "HEIF", "JPEG2000", "BMP", "PPM")
_ANIMATED, _PAGED = ("GIF", "PNG", "WEBP", "AVIF"), ("TIFF", "HEIF")  # others' further frames are previews
_DRAFT_MARGIN = 2  # a JPEG decoded at twice the target size resizes as well as the full one
_HUGE_PIXELS = 50_000_000
_HEADER_BYTES = 4096
_COLOUR_TAG = re.compile(rb"colrnclx...(.)|cICP.(.)", re.DOTALL)  # AVIF and PNG: Pillow drops their transfer function
_GREY_RANGE, _NEARLY_WHITE, _DARK_GREY = 24, 235, "#404040"


def configure_pillow() -> None:
    """Settings for the whole process, so for the decoder's own."""
    import pillow_heif  # a bare GPU host lacks it, and only resizes

    pillow_heif.register_heif_opener(thumbnails=False, decode_threads=1)
    Image.MAX_IMAGE_PIXELS = None  # our own limit applies instead: archives hold larger scans than Pillow expects


def open_image(file: IO[bytes]) -> Image.Image | None:
    Image.init()
    header = file.read(_HEADER_BYTES)
    try:
        image = Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
    except UnidentifiedImageError:
        return None
    if image.format in ("AVIF", "PNG") and (tag := _COLOUR_TAG.search(header)):
        image.info["nclx_profile"] = {"transfer_characteristics": ord(tag[1] or tag[2])}
    return image


def decode_image(image: Image.Image, settings: DecodeSettings, info: MediaInfo) -> Iterator[Unit]:
    info.kind = "image"
    info.width, info.height = _shown_size(image)
    if image.format in _ANIMATED and getattr(image, "is_animated", False):
        yield from _animation(image, settings, info)
        return
    for number, page in enumerate(ImageSequence.Iterator(image) if image.format in _PAGED else [image]):
        if number == MAX_PAGES:
            raise MediaError(f"the file has more than the limit of {MAX_PAGES:,} pages")
        picture = to_picture(page, settings.picture)
        is_empty = np.ptp(picture.pixels[0, 0]) < _GREY_RANGE and is_blank(picture.pixels)  # a colour can be named
        yield Unit("page", None if is_empty else picture)


def to_picture(image: Image.Image, geometry: Geometry) -> Picture:
    size = geometry.fit(*_shown_size(image))
    stored_width, stored_height = size[::-1] if _is_turned(image) else size
    image.draft(None, (_DRAFT_MARGIN * stored_width, _DRAFT_MARGIN * stored_height))
    ImageOps.exif_transpose(image, in_place=True)
    return Picture(_render(image, geometry.resample, *size))


def _animation(image: Image.Image, settings: DecodeSettings, info: MediaInfo) -> Iterator[Unit]:
    scenes, time = Scenes(settings, *image.size), 0.0
    try:
        for frame in ImageSequence.Iterator(image):
            _shown_size(frame)  # a GIF's frames may grow
            frame.load()  # WebP tells a frame's duration only then
            yield from scenes.push(time, partial(_render, frame, settings.frame.resample))
            time += (frame.info.get("duration") or 100) / 1000  # browsers show a frame with no duration for 100 ms
    except OSError:
        info.problems.append(f"the file is truncated or damaged at {time:.1f} s")
    info.duration_s = time
    yield from scenes.flush(time)


def _is_turned(image: Image.Image) -> bool:
    # Pillow turns a TIFF by itself, and already reports the turned size.
    return image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)


def _shown_size(image: Image.Image) -> tuple[int, int]:
    width, height = image.size
    if width * height > MAX_IMAGE_PIXELS:
        raise MediaError(f"the image has {width}×{height} pixels, and the limit is {MAX_IMAGE_PIXELS:,}")
    across, down = image.info.get("dpi", (1, 1))
    if image.mode == "1" and 1.5 * down < across < 2.5 * down:  # a fax, whose pixels are twice as tall as wide
        height = round(height * across / down)
    return (height, width) if _is_turned(image) else (width, height)


def _render(image: Image.Image, resample: int, width: int, height: int, rough: bool = False) -> np.ndarray:
    info = image.info
    if image.mode.startswith("I;16"):
        image = image.convert("I")
    if image.mode not in ("I", "F", "CMYK"):
        mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
        image = image if image.mode == mode else image.convert(mode)
    shortcut = 3.0 if image.width * image.height > _HUGE_PIXELS else None
    image = image.resize((width, height), Image.Resampling.NEAREST if rough else resample, reducing_gap=shortcut)
    if image.mode in ("I", "F"):  # converting would clip everything above 255 to white
        levels = np.nan_to_num(np.asarray(image, np.float32))
        image = Image.fromarray(((levels - levels.min()) * (255 / (float(np.ptp(levels)) or 1))).astype(np.uint8))
    if image.mode == "RGBA":
        image = _flatten(image)
    if (transfer := (info.get("nclx_profile") or {}).get("transfer_characteristics")) in (PQ, HLG):
        return tone_map(np.asarray(image.convert("RGB")) / np.float32(255), transfer)
    return np.asarray(_in_srgb(image, None if rough else info.get("icc_profile")))


def _flatten(image: Image.Image) -> Image.Image:
    """On white, unless all that is drawn is white too."""
    pixels = np.asarray(image)
    drawn = pixels[pixels[..., 3] > 127][:, :3]
    paper = _DARK_GREY if len(drawn) and drawn.min() > _NEARLY_WHITE else "white"
    return Image.alpha_composite(Image.new("RGBA", image.size, paper), image).convert("RGB")


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile and b"sRGB" not in profile[:1024]:
        with suppress(ImageCms.PyCMSError):  # viewers ignore a profile that does not fit, too
            return (
                ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB")
                or image
            )
    return image.convert("RGB")
