"""From a picture's file to its pixels as a person sees them: upright, on white, in 8 bits of red, green and blue."""

import base64
import contextlib
import io
import os
import re
import urllib.parse
from collections.abc import Iterator

import numpy as np
from PIL import Image, UnidentifiedImageError

from ..errors import InvalidArgumentError
from . import limits

# Pillow knows many more, of which some start other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
_SAVE_AS = "Save it as JPEG, PNG, WebP, GIF, BMP or TIFF."
_DATA_URL = re.compile(r"\s{0,8}data:([^,]{0,256}),", re.IGNORECASE)
_ORIENTATION = 0x0112
# ImageOps.exif_transpose also writes the other tags again, and fails on those that cameras get wrong.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def _check_bytes(count: int) -> None:
    if count > limits.FILE_BYTES:
        raise InvalidArgumentError(f"It is larger than the limit of {limits.FILE_BYTES >> 20} MiB. Save it smaller.")


def _bytes_in_url(url: str) -> bytes:
    if not (head := _DATA_URL.match(url)):
        raise InvalidArgumentError(
            "It is not a data: URL, and anywarp fetches no address and opens no path that a message spells. Send the "
            "file itself, as in data:image/png;base64,iVBORw0..."
        )
    _check_bytes((len(url) - head.end()) // 3)  # the fewest that it can hold
    try:
        data = urllib.parse.unquote_to_bytes(url[head.end() :])
        if not head[1].lower().endswith(";base64"):
            return data
        # Encoders differ in line breaks, padding and two characters.
        data = data.translate(bytes.maketrans(b"-_", b"+/"), b" \t\r\n").rstrip(b"=")
        _check_bytes(len(data) * 3 // 4)
        return base64.b64decode(data + b"=" * (-len(data) % 4), validate=True)
    except InvalidArgumentError:
        raise
    except ValueError:
        raise InvalidArgumentError("Its data: URL is not valid base64. Encode the file again.") from None


def _bytes_of(source: object) -> bytes:
    """Only a program can make a path object, so no text from a request is ever opened."""
    if isinstance(source, str):
        return _bytes_in_url(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if not isinstance(source, os.PathLike):
        raise InvalidArgumentError("It must be a data: URL, a file's bytes, a pathlib.Path or a Pillow image.")
    try:
        with open(source, "rb") as file:
            return file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise InvalidArgumentError(f"Cannot read {os.fsdecode(source)}: {error.strerror}.") from None


def _too_many_pixels(size: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"It has {size} pixels, and the limit is {limits.PIXELS:,}. Scale it down.")


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except UnidentifiedImageError:
        raise InvalidArgumentError(f"It is not a picture that anywarp reads. {_SAVE_AS}") from None
    except Image.DecompressionBombError:
        raise _too_many_pixels("too many") from None
    except Exception as error:  # Pillow's readers raise errors of many kinds
        raise InvalidArgumentError(f"It is damaged or cut short ({str(error)[:100]!a}). Save it again.") from None


def open_picture(source: object) -> Image.Image:
    """Reads only the header, and checks the limits."""
    if isinstance(source, Image.Image):
        picture = source
    else:
        data = _bytes_of(source)
        _check_bytes(len(data))
        with _explained():
            picture = Image.open(io.BytesIO(data), formats=_FORMATS)
    if picture.width * picture.height > limits.PIXELS:
        raise _too_many_pixels(f"{picture.width} x {picture.height}")
    if not picture.width or not picture.height:
        raise InvalidArgumentError("It has no pixels. Give a picture that has some.")
    return picture


def _in_8_bits(grey: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns nearly all of a 16-bit picture white."""
    values = np.asarray(grey)
    if grey.mode == "F":
        values = np.nan_to_num(values, posinf=0, neginf=0)
    largest = float(values.max())
    whites = (65535,) if grey.mode.startswith("I;16") else (1, 255, 65535) if grey.mode == "F" else (255, 65535)
    white = next((each for each in whites if largest <= each), largest)
    levels = (values * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8)
    if isinstance(clear := grey.info.get("transparency"), int):
        levels[values == clear] = 255
    return Image.fromarray(levels)


def _from_inks(picture: Image.Image) -> Image.Image:
    """What the four inks look like is in the file's profile, if it has a sound one."""
    if profile := picture.info.get("icc_profile"):
        from PIL import ImageCms

        with contextlib.suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(picture, io.BytesIO(profile), srgb, outputMode="RGB") or picture
    return picture.convert("RGB")


def _in_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I") or picture.mode == "F":
        return _in_8_bits(picture).convert("RGB")
    if picture.mode == "CMYK":
        return _from_inks(picture)
    if picture.mode not in ("P", "PA", "LA", "RGBA", "RGBa") and "transparency" not in picture.info:
        return picture if picture.mode == "RGB" else picture.convert("RGB")
    layer = picture if picture.mode == "RGBA" else picture.convert("RGBA")
    white = Image.new("RGB", picture.size, "white")
    white.paste(layer, mask=layer)
    return white


def decode(picture: Image.Image) -> Image.Image:
    """Of an animation, the first frame. `picture` is left as it is."""
    with _explained():
        picture.load()
        rgb = _in_rgb(picture)
    if picture.format == "TIFF":  # Pillow turns these as it loads them
        return rgb
    turn = None
    with contextlib.suppress(Exception):  # viewers show a picture whose tags are damaged as it is stored
        turn = _UPRIGHT.get(picture.getexif().get(_ORIENTATION, 1))
    return rgb if turn is None else rgb.transpose(turn)
