import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageOps
from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

from tests.support import decoded, write_media
from tinyomni.check.samples import make_image
from tinyomni.records.geometry import Geometry

QWEN = Geometry(32, 256 * 256, 640 * 480, 3)


def difference(pixels, image):
    return np.abs(pixels.astype(int) - np.asarray(image.convert("RGB").resize(pixels.shape[1::-1]))).mean()


@given(st.integers(100, 9000), st.integers(100, 9000))
def test_sizes_equal_qwens_processor(width, height):
    assert QWEN.fit(width, height) == smart_resize(height, width, 32, QWEN.min_pixels, QWEN.max_pixels)[::-1]


@given(st.integers(1, 100_000), st.integers(1, 100_000))
def test_no_shape_breaks_the_pixel_budget(width, height):
    columns, rows = QWEN.fit(width, height)
    assert 0 < columns * rows <= QWEN.max_pixels


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("extension", ["jpg", "png", "tif"])
def test_a_photo_is_seen_upright(tmp_path, orientation, extension):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    make_image(320, 192, 0).save(path := tmp_path / f"photo.{extension}", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(path))
    (unit,), info = decoded(path)
    assert (info.width, info.height) == upright.size == ((192, 320) if orientation > 4 else (320, 192))
    assert difference(unit.media.pixels, upright) < 2


def test_sixteen_bit_grey_is_not_clipped_to_white(tmp_path):
    ramp = np.tile(np.linspace(0, 65535, 64), (64, 1))
    Image.fromarray(ramp.astype(np.uint16)).save(tmp_path / "scan.tif")
    (unit,), _ = decoded(tmp_path / "scan.tif")
    assert np.abs(unit.media.pixels[..., 0] - ramp / 257).max() < 2


def test_transparency_is_seen_on_white(tmp_path):
    for ink, paper in (("black", 255), ("white", 64)):  # but a white logo is seen too
        logo = Image.new("RGBA", (64, 64), (255, 0, 0, 0))
        logo.paste(ink, (16, 16, 48, 48))
        logo.save(tmp_path / "clear.png")
        assert decoded(tmp_path / "clear.png")[0][0].media.pixels[0, 0].tolist() == [paper] * 3


def test_every_page_of_a_tiff_is_seen(tmp_path):
    pages = [make_image(64 * number, 64, number) for number in (1, 2, 3)]
    pages[0].save(tmp_path / "letter.tif", save_all=True, append_images=pages[1:])
    units, _ = decoded(tmp_path / "letter.tif")
    assert [difference(unit.media.pixels, page) for unit, page in zip(units, pages, strict=True)] == [0, 0, 0]


def test_scenes_follow_the_shots_and_blank_ones_are_not_described(tmp_path):
    first, second, black = make_image(128, 96, 1), make_image(128, 96, 2), Image.new("RGB", (128, 96))
    units, info = decoded(write_media(tmp_path / "film.mp4", shots=[(first, 5), (black, 4), (second, 40)]))
    assert [(unit.start, unit.end) for unit in units] == [(0, 5), (5, 9), (9, 39), (39, 49)]
    assert units.pop(1).media is None
    for unit, shot in zip(units, (first, second, second), strict=True):
        assert 2 <= len(unit.media.frames) <= 4
        assert all(unit.start <= time < unit.end for time in unit.media.times)
        assert max(difference(frame, shot) for frame in unit.media.frames) < 8
    assert (info.kind, info.duration_s, info.sound) == ("video", 49, None)


def test_a_phone_video_is_seen_upright(tmp_path):
    image = make_image(128, 96, 1)
    (unit,), info = decoded(write_media(tmp_path / "phone.mp4", shots=[(image, 1)], rotation=-90))
    assert (info.width, info.height) == (96, 128)
    assert difference(unit.media.frames[0], image.rotate(-90, expand=True)) < 8


@pytest.mark.parametrize("turn", [0, 90, 180])
def test_a_mirrored_video_is_seen_as_a_player_shows_it(tmp_path, turn):
    image = make_image(128, 96, 1)
    with av.open(path := tmp_path / "selfie.mp4", "w") as container:
        stream = container.add_stream("mpeg4", 4, width=128, height=96, bit_rate=4_000_000)
        stream.set_display_rotation(turn, hflip=True)
        container.mux(stream.encode(av.VideoFrame.from_image(image)) + stream.encode(None))
    assert difference(decoded(path)[0][0].media.frames[0], ImageOps.mirror(image.rotate(turn, expand=True))) < 8


@pytest.mark.parametrize(("lengths", "scenes"), [((5, 1), [(0, 6)]), ((29, 2), [(0, 16), (16, 31)])])
def test_a_brief_last_shot_makes_no_scene_too_short_or_too_long(tmp_path, lengths, scenes):
    shots = [(make_image(128, 96, seed), seconds) for seed, seconds in enumerate(lengths)]
    units, _ = decoded(write_media(tmp_path / "film.mp4", shots=shots))
    np.testing.assert_allclose([(unit.start, unit.end) for unit in units], scenes, atol=2)


def test_grainy_black_and_an_empty_page_are_blank_but_a_small_title_is_not(tmp_path):
    grain = Image.fromarray(np.random.default_rng(0).normal(32, 4, (480, 640)).astype(np.uint8))
    title = grain.copy()
    title.paste(255, (300, 200, 320, 202))
    grain.save(tmp_path / "pages.tif", save_all=True, append_images=[title, Image.new("L", (64, 64), 255)])
    assert [unit.media is None for unit in decoded(tmp_path / "pages.tif")[0]] == [True, False, True]


def test_interlaced_video_shows_one_field(tmp_path):
    woven = np.asarray(make_image(128, 96, 1)).copy()
    woven[1::2] = np.asarray(make_image(128, 96, 2))[1::2]
    with av.open(path := tmp_path / "tape.mov", "w") as container:
        options = {"flags": "+ildct"}
        stream = container.add_stream("libx264", 25, options, width=128, height=96, pix_fmt="yuv422p", bit_rate=10**7)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(woven, "rgb24")) + stream.encode(None))
    assert difference(decoded(path)[0][0].media.frames[0], make_image(128, 96, 1)) < 8


@pytest.mark.parametrize(("transfer", "grey", "white"), [(16, 0.38, 0.58), (18, 0.38, 0.75)], ids=["PQ", "HLG"])
def test_hdr_is_mapped_to_an_ordinary_screen(tmp_path, transfer, grey, white):
    """The levels are BT.2408's, for an 18% grey card and for a white one."""
    signal = np.full((96, 128, 3), grey)
    signal[:, 64:] = white
    with av.open(video := tmp_path / "hdr.mkv", "w") as container:
        stream = container.add_stream("ffv1", 25, width=128, height=96, pix_fmt="gbrp10le")
        frame = av.VideoFrame.from_ndarray((65535 * signal).astype(np.uint16), "rgb48le")
        stream.cctx.color_trc = frame.color_trc = transfer
        container.mux(stream.encode(frame) + stream.encode(None))
    profile = {"save_nclx_profile": True, "transfer_characteristics": transfer, "color_primaries": 9}
    Image.fromarray((255 * signal).round().astype(np.uint8)).save(photo := tmp_path / "hdr.heic", **profile)
    for pixels in (decoded(video)[0][0].media.frames[0], decoded(photo)[0][0].media.pixels):
        assert 90 < pixels[40, 20, 1] < 115 and pixels[40, 100, 1] > 235


def test_cmyk_and_a_colour_profile_give_the_colours_meant(tmp_path):
    image = make_image(128, 96, 1)
    image.convert("CMYK").save(tmp_path / "print.jpg", quality=95)
    lab = ImageCms.profileToProfile(image, *map(ImageCms.createProfile, ("sRGB", "LAB")), outputMode="LAB")
    lab.save(tmp_path / "scan.tif")
    for name in ("print.jpg", "scan.tif"):
        assert difference(decoded(tmp_path / name)[0][0].media.pixels, image) < 3


def test_a_fax_has_its_true_shape(tmp_path):
    make_image(172, 114, 0).convert("1").save(tmp_path / "fax.tif", dpi=(204, 102))
    _, info = decoded(tmp_path / "fax.tif")
    assert (info.width, info.height) == (172, 228)


def test_an_animation_is_seen_over_time_even_if_truncated(tmp_path):
    first, *rest = (make_image(64, 64, seed) for seed in range(4))
    first.save(path := tmp_path / "story.gif", save_all=True, append_images=rest, duration=4000)
    assert [unit.start for unit in decoded(path)[0]] == [0, 4, 8, 12]
    path.write_bytes(path.read_bytes()[:-1000])
    units, info = decoded(path)
    assert ([unit.start for unit in units], info.problems) == (
        [0, 4, 8],
        ["the file is truncated or damaged at 12.0 s"],
    )


def test_a_start_timecode_is_kept(tmp_path):
    path = write_media(tmp_path / "master.mov", shots=[(make_image(64, 48, 0), 1)], timecode="10:00:07:02")
    assert decoded(path)[1].timecode == "10:00:07:2"  # a frame number, at four frames a second
