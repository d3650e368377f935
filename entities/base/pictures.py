"""Makes a picture one that every provider takes: truly labelled, upright, and not too large."""

import re
from base64 import b64decode, b64encode
from contextlib import suppress
from io import BytesIO

from entities.base.errors import UserError
from entities.base.messages import Image

MAX_SIDE = 2000
"""Anthropic's limit once a request holds more than 20."""
MAX_BYTES = 3_750_000
"""Providers take 5 MB of Base64."""
MAX_PIXELS = 64_000_000

_AS_THEY_ARE = {"PNG": "image/png", "JPEG": "image/jpeg", "GIF": "image/gif", "WEBP": "image/webp"}
_HEIC = re.compile(rb"....ftyp(hei[cxms]|hev[cx]|mif1|msf1)", re.DOTALL)
_TOO_LARGE = "The picture has too many pixels. Send a smaller copy."


def read(data: bytes) -> Image | None:
    """None if it is no picture. Raises `UserError` for one that can't be read. This blocks."""
    import PIL.ExifTags
    import PIL.Image
    import PIL.ImageOps

    formats = [*_AS_THEY_ARE, "BMP", "TIFF", "AVIF", *(_heic() if _HEIC.match(data) else ())]
    try:
        picture = PIL.Image.open(BytesIO(data), formats=formats)
    except PIL.Image.DecompressionBombError:
        raise UserError(_TOO_LARGE) from None
    except (OSError, ValueError, SyntaxError, RuntimeError):
        return None  # as is a text that starts with BM
    try:
        with picture:
            fits = max(picture.size) <= MAX_SIDE and len(data) <= MAX_BYTES
            picture.draft("RGB", (MAX_SIDE, MAX_SIDE))
            if picture.width * picture.height > MAX_PIXELS:
                raise UserError(_TOO_LARGE)
            picture.load()
            is_upright = picture.getexif().get(PIL.ExifTags.Base.Orientation, 1) == 1
            if fits and is_upright and picture.format in _AS_THEY_ARE:
                return Image(_AS_THEY_ARE[picture.format], b64encode(data).decode())
            picture.thumbnail((MAX_SIDE, MAX_SIDE))
            upright = PIL.ImageOps.exif_transpose(picture).convert("RGBA")
    except (OSError, ValueError, SyntaxError, RuntimeError, EOFError):
        raise UserError("The picture is damaged, or was cut short.") from None
    flat, saved = PIL.Image.new("RGB", upright.size, "white"), BytesIO()
    flat.paste(upright, mask=upright)
    flat.save(saved, "JPEG", quality=85)
    return Image("image/jpeg", b64encode(saved.getvalue()).decode())


def _heic() -> list[str]:
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        raise UserError(
            "It is a HEIC photo. Send it as JPEG, or have an Operator install the extra `heic`."
        ) from None
    register_heif_opener()
    return ["HEIF"]


def from_bytes(data: bytes) -> Image | None:
    """None if it is no picture that can be read. This blocks."""
    with suppress(UserError):
        return read(data)
    return None


def fitted(images: tuple[Image, ...]) -> tuple[Image, ...]:
    """One that can't be read stays as it is, for the model's server to judge. This blocks."""
    return tuple(from_bytes(b64decode(image.data)) or image for image in images)
