"""Makes a picture one that every provider takes: truly labelled, and not too large."""

from base64 import b64decode, b64encode
from io import BytesIO

from entities.base.messages import Image

MAX_SIDE = 2000
"""Anthropic's limit once a request holds more than 20."""
MAX_BYTES = 3_750_000
"""Providers take 5 MB of Base64."""
MAX_PIXELS = 64_000_000

_AS_THEY_ARE = {"PNG": "image/png", "JPEG": "image/jpeg", "GIF": "image/gif", "WEBP": "image/webp"}


def from_bytes(data: bytes) -> Image | None:
    """None if it is no picture that can be read. This blocks."""
    import PIL.Image
    import PIL.ImageOps

    try:
        with PIL.Image.open(BytesIO(data), formats=[*_AS_THEY_ARE, "BMP", "TIFF"]) as picture:
            media_type = _AS_THEY_ARE.get(picture.format or "")
            if media_type and max(picture.size) <= MAX_SIDE and len(data) <= MAX_BYTES:
                return Image(media_type, b64encode(data).decode())
            picture.draft("RGB", (MAX_SIDE, MAX_SIDE))
            if picture.width * picture.height > MAX_PIXELS:
                return None
            picture.thumbnail((MAX_SIDE, MAX_SIDE))
            upright = PIL.ImageOps.exif_transpose(picture).convert("RGBA")
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError):
        return None
    flat, saved = PIL.Image.new("RGB", upright.size, "white"), BytesIO()
    flat.paste(upright, mask=upright)
    flat.save(saved, "JPEG", quality=85)
    return Image("image/jpeg", b64encode(saved.getvalue()).decode())


def fitted(images: tuple[Image, ...]) -> tuple[Image, ...]:
    """One that can't be read stays as it is, for the model's server to judge. This blocks."""
    return tuple(from_bytes(b64decode(image.data)) or image for image in images)
