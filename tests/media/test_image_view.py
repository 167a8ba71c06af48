import base64
import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from PIL import ExifTags, Image, ImageFile, ImageOps

from demur_model.errors import InstanceError
from demur_model.views import ImageView, image_decoding
from tests.support.media import b64, depth_map, encoded, photo

COLOUR = ImageView(name="photo", column="file", height=20, width=24)
DEPTH = ImageView(name="depth", column="file", height=40, width=48, channels=1, bits=16)
PHOTO = photo(2, np.random.default_rng(0))
GREY = PHOTO[:, :, 0]
MAP = depth_map(0, np.random.default_rng(0))


def row(content, view=COLOUR):
    return view.to_row(b64(content))


def png_header(width, height):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(bytes(100)))


@pytest.mark.parametrize(
    "value",
    [
        b64(encoded(PHOTO, "WEBP", lossless=True)),
        b64(encoded(Image.fromarray(PHOTO).convert("RGBA"))),
        {"b64": "data:image/png;base64," + b64(encoded(PHOTO))["b64"]},
        {"b64": base64.encodebytes(encoded(PHOTO)).decode()},
        encoded(PHOTO),
        Image.fromarray(PHOTO),
        PHOTO,
        PHOTO.transpose(2, 0, 1),
        PHOTO / 255,
        PHOTO.astype(np.int64),
        PHOTO.astype(np.uint16) * 257,
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_spelling_of_a_photo_gives_the_same_pixels(value):
    pixels = COLOUR.to_row(value)
    assert (pixels.shape, pixels.dtype) == ((20, 24, 3), np.uint8)
    np.testing.assert_array_equal(pixels, row(encoded(PHOTO)))


@pytest.mark.parametrize(("mode", "format"), [("L", "PNG"), ("LA", "PNG"), ("P", "PNG"), ("1", "PNG")])
def test_grey_and_palette_images_are_read_as_they_look(mode, format):
    picture = Image.fromarray(PHOTO).convert(mode)
    np.testing.assert_array_equal(row(encoded(picture, format)), row(encoded(picture.convert("RGB"))))


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_a_large_jpeg_looks_like_its_png(mode):
    large = Image.fromarray(PHOTO).resize((1200, 1000))
    difference = row(encoded(large.convert(mode), "JPEG", quality=95)).astype(int) - row(encoded(large))
    assert np.abs(difference).max() <= 4


def test_what_is_transparent_is_white_whatever_lies_under_it():
    clear = np.dstack([PHOTO, np.zeros_like(GREY)])
    assert (row(encoded(clear)) == 255).all()
    assert (row(encoded(Image.new("P", (5, 5)), transparency=0)) == 255).all()


@pytest.mark.parametrize("format", ["PNG", "WEBP", "JPEG"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_turns_a_photo_upright(format, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = encoded(np.rot90(PHOTO, turns), format, exif=exif, lossless=True, quality=100, subsampling=0)
    assert np.abs(row(stored).astype(int) - row(encoded(PHOTO))).max() <= (3 if format == "JPEG" else 0)


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize("options", [{}, {"lossless": True}, {"save_all": True}], ids=str)
def test_webp_gives_the_pixels_that_pillow_would(mode, options):
    picture = Image.fromarray(np.dstack([PHOTO, GREY])).convert(mode)
    content = encoded(picture, "WEBP", append_images=[picture.rotate(180)], **options)
    for view in COLOUR, DEPTH:
        np.testing.assert_array_equal(row(content, view), view.to_row(Image.open(io.BytesIO(content))))


def test_an_animation_has_a_lower_limit(monkeypatch):
    monkeypatch.setattr(image_decoding, "MAX_ANIMATED_PIXELS", 100)
    row(encoded(PHOTO, "WEBP"))
    with pytest.raises(InstanceError, match="animation has too many pixels"):
        row(encoded(PHOTO, "WEBP", save_all=True, append_images=[Image.fromarray(255 - PHOTO)]))


def test_depth_keeps_all_16_bits():
    pixels = row(encoded(MAP), DEPTH)
    assert pixels.dtype == np.float32
    np.testing.assert_array_equal(pixels[:, :, 0], MAP)
    np.testing.assert_array_equal(DEPTH.to_row(MAP.astype(">u2")), pixels)


def test_8_and_16_bits_of_one_picture_agree_in_either_view():
    deep = encoded(GREY.astype(np.uint16) * 257)
    assert np.abs(row(deep).astype(int) - row(encoded(GREY))).max() <= 1
    np.testing.assert_array_equal(row(encoded(GREY), DEPTH), row(deep, DEPTH))


@pytest.mark.parametrize("size", [(1, 1), (1, 3000), (3000, 2)])
def test_any_size_is_taken(size):
    assert (row(encoded(Image.new("RGB", size, (10, 20, 30)))) == (10, 20, 30)).all()


@pytest.mark.parametrize("size", [(8001, 8000), (10_000, 10_000), (60_000, 60_000), (1, 70_000)])
def test_too_many_pixels_are_refused_before_decoding(size, monkeypatch):
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("it was decoded"))
    with pytest.raises(InstanceError, match="too many pixels"):
        row(png_header(*size))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"b64": "not base64!"}, "base64"),
        ({"b64": "жук"}, "base64"),
        ({"b64": 5}, "must be a string"),
        ({"b64": ""}, "isn't a PNG"),
        (b64(encoded(PHOTO, "BMP")), "isn't a PNG"),
        (b64(encoded(PHOTO)[:900]), "corrupt"),
        (b64(encoded(PHOTO, "JPEG")[:-200]), "corrupt"),
        ([1, 2], "must be"),
        (np.zeros(5), "height × width"),
        (np.full((4, 4), 3.5), "scale"),
    ],
)
def test_a_bad_image_names_its_cause(value, cause):
    with pytest.raises(InstanceError, match=cause):
        COLOUR.to_row(value)


def test_a_path_is_never_opened(tmp_path):
    (path := tmp_path / "real.png").write_bytes(encoded(PHOTO))
    for value in (str(path), path.as_uri(), {"path": str(path)}, {"url": path.as_uri()}):
        with pytest.raises(InstanceError, match="never opened"):
            COLOUR.to_row(value)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["PNG", "JPEG", "WEBP"]), st.integers(0, 200), st.binary(min_size=1, max_size=4))
def test_a_damaged_file_gives_a_row_or_a_clear_error(format, place, damage):
    content = encoded(PHOTO, format)
    try:
        pixels = row(content[:place] + damage + content[place + len(damage) :])
    except InstanceError as error:
        assert "corrupt" in str(error) or "too many pixels" in str(error)
    else:
        assert pixels.shape == COLOUR.row_shape


def test_a_depth_tensor_of_nan_is_missing_and_infinity_is_refused():
    tensor = DEPTH.blank(2)
    tensor[1] = np.nan
    assert DEPTH.check_tensor(tensor).tolist() == [True, False]
    tensor[0, 0, 0] = np.inf
    with pytest.raises(InstanceError, match="infinite"):
        DEPTH.check_tensor(tensor)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_strips_give_the_pixels_that_the_whole_picture_would(monkeypatch, orientation, mode):
    monkeypatch.setattr(image_decoding, "_STRIP_PIXELS", 3000)
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (263, 401, 4), np.uint8))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    content = encoded(noise.convert(mode), exif=exif, compress_level=0)

    layer = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGBA")
    (whole := Image.new("RGB", layer.size, "white")).paste(layer, mask=layer)
    np.testing.assert_array_equal(row(content), whole.resize((24, 20), reducing_gap=3))
