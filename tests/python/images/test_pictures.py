"""Pictures' files as people save them, and as they should not be."""

import base64
import random
import struct
import urllib.parse
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

import anywarp
from anywarp.images import limits
from anywarp.images.decoding import decode, open_picture
from anywarp.images.pictures import take_pictures
from anywarp.images.resizing import layout_of
from support.vision_models import asking, file_of, picture, url_of

WHOLE = {"token_side": 32, "tile": 0, "least_pixels": 65536, "max_tokens": 4096, "filter": 3}
TILED = {"token_side": 64, "tile": 512, "longest_edge": 2048, "max_tokens": 1088, "filter": 1}
INFO = {"vision": WHOLE, "max_model_len": 1 << 18}
COLOURS = picture(24, 16)
GREY = np.asarray(COLOURS.convert("L"))


def seen(source):
    return np.asarray(decode(open_picture(source))).astype(int)


def png_header(width, height):
    """A file that claims that size, and holds no pixels."""

    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)) + chunk(b"IDAT")
    )


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(kind, orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    stored = decode(open_picture(file_of(COLOURS, kind)))
    stored = Image.fromarray(np.asarray(stored))
    stored.info["exif"] = tags.tobytes()
    np.testing.assert_array_equal(seen(file_of(COLOURS, kind, exif=tags)), ImageOps.exif_transpose(stored))


def test_damaged_tags_leave_the_picture_as_it_is():
    np.testing.assert_array_equal(seen(file_of(COLOURS, exif=b"Exif\0\0nonsense")), COLOURS)


def test_what_is_transparent_becomes_white():
    pixels = np.array([[[0, 0, 0, 0], [0, 0, 0, 255], [0, 0, 0, 128]]], np.uint8)
    for mode in ("RGBA", "LA"):
        assert seen(file_of(Image.fromarray(pixels).convert(mode)))[0, :, 1].tolist() == [255, 0, 127]
    two = Image.fromarray(np.array([[10, 20]], np.uint8))
    for kind, mode, clear in [("PNG", "L", 10), ("PNG", "P", 10), ("GIF", "P", 10), ("PNG", "RGB", (10, 10, 10))]:
        assert seen(file_of(two.convert(mode), kind, transparency=clear))[0, :, 1].tolist() == [255, 20]
    deep = Image.fromarray(np.array([[2570, 5140]], np.uint16))
    assert seen(file_of(deep, transparency=2570))[0, :, 1].tolist() == [255, 20]


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_cmyk(kind):
    red = Image.new("CMYK", (16, 16), (0, 255, 255, 0))
    for options in ({}, {"icc_profile": b"not a profile"}):
        assert np.abs(seen(file_of(red, kind, **options)) - [255, 0, 0]).max() <= 2


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("PNG", GREY.astype(np.uint16) * 257),
        ("TIFF", GREY.astype(np.uint16) * 257),
        ("TIFF", (GREY.astype(np.uint16) * 257).astype(">u2")),
        ("TIFF", GREY.astype(np.int32) * 257),
        ("TIFF", GREY.astype(np.float32) / 255),
    ],
)
def test_more_than_8_bits(kind, values):
    np.testing.assert_array_equal(seen(file_of(Image.fromarray(values), kind))[..., 0], GREY)


def test_every_spelling_of_one_file(tmp_path):
    data = file_of(COLOURS)
    (path := tmp_path / "a.jpg").write_bytes(data)
    lines, safe = base64.encodebytes(data).decode(), base64.urlsafe_b64encode(data).decode().rstrip("=")
    urls = [f"data:image/jpeg;base64,{lines.replace(chr(10), chr(13) + chr(10))}", f"DATA:;BASE64,{safe}"]
    urls += [f"data:image/png,{urllib.parse.quote(data)}", f"data:image/png;base64,{urllib.parse.quote(lines)}"]
    for source in [*urls, data, path, COLOURS]:
        np.testing.assert_array_equal(seen(source), COLOURS)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "must be a data: URL"),
        ("data:image/png;base64,a*b", "not valid base64"),
        ("data:image/png;base64,\ud800", "not valid base64"),
        (url_of(b""), "not a picture"),
        (url_of(b"<svg/>"), "not a picture"),
        (url_of(file_of(COLOURS, "EPS")), "not a picture"),
        (url_of(file_of(COLOURS)[:300]), "damaged or cut short"),
        (url_of(file_of(COLOURS, "JPEG")[:-40]), "damaged or cut short"),
    ],
    ids=range(8),
)
def test_what_is_refused(source, message):
    chat = [asking("Hi"), {"role": "user", "content": [{"type": "image_url", "image_url": {"url": source}}]}]
    with pytest.raises(anywarp.InvalidArgumentError, match=rf"Image 1, in message 1.*{message}"):
        take_pictures(chat, INFO)


def test_a_string_is_never_a_path(tmp_path):
    COLOURS.save(path := tmp_path / "a.png")
    for text in (str(path), path.as_uri()):
        with pytest.raises(anywarp.InvalidArgumentError, match="not a data: URL"):
            open_picture(text)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("files", "context", "message"),
    [
        ([png_header(8001, 8000)], 1 << 18, "8001 x 8000 pixels, and the limit"),
        ([png_header(10**4, 10**4)], 1 << 18, "pixels, and the limit"),
        ([png_header(2**31 - 1, 2**31 - 1)], 1 << 18, "pixels, and the limit"),
        ([png_header(8000, 8000)] * 7, 1 << 18, "448,000,000 pixels"),
        ([png_header(1, 1)] * (limits.CHAT_PICTURES + 1), 1 << 18, "at most 100"),
        ([png_header(2048, 2048)] * 3, 10_000, "take 12288 tokens"),
        ([png_header(1, 1), None], 1 << 18, "Image 2.*limit of 32 MiB"),
    ],
    ids=range(7),
)
def test_limits_are_checked_before_any_picture_is_decoded(files, context, message, monkeypatch):
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("a picture was decoded"))
    content = [{"type": "image", "image": file or bytes(limits.FILE_BYTES + 1)} for file in files]
    with pytest.raises(anywarp.InvalidArgumentError, match=message):
        take_pictures([{"role": "user", "content": content}], INFO | {"max_model_len": context})


def test_many_pictures_get_smaller(monkeypatch):
    monkeypatch.setattr(limits, "CHAT_TILE_BYTES", 10 * 256 * 256 * 3)
    for count, side in [(2, 512), (3, 352), (10, 256)]:
        info = INFO | {"vision": WHOLE | {"max_tokens": 256}}
        _, pictures = take_pictures([asking(*[Image.new("RGB", (512, 512))] * count)], info)
        assert [each.tiles[0].width for each in pictures] == [side] * count


def test_a_tools_faulty_picture_becomes_a_sentence():
    messages, pictures = take_pictures([asking(b"nonsense", COLOURS, role="tool")], INFO)
    assert "left out. It is not a picture" in messages[0]["content"][0]["text"]
    assert len(pictures) == 1


def test_any_size_gets_whole_tokens_within_the_limit():
    rng = random.Random(0)
    for _ in range(3000):
        size, most = (round(2 ** rng.uniform(0, 15)), round(2 ** rng.uniform(0, 15))), round(2 ** rng.uniform(0, 13))
        whole, tiled = layout_of(size, WHOLE, most), layout_of(size, TILED, most)
        assert 1 <= whole.pixels / 32**2 <= most
        assert whole.tile[0] % 32 == whole.tile[1] % 32 == 0
        assert tiled.pixels / 64**2 <= min(max(most, 64), 1088)
        assert min(map(min, tiled.steps)) >= 1
