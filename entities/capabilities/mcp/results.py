"""What a server's answer becomes for the model."""

import binascii
import hashlib
import json
import mimetypes
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from entities.interface import Image, Result

MAX_IMAGES = 8
MAX_IMAGE_BYTES = 3_750_000
"""5 MB as Base64, which is the most that Anthropic takes."""
KEPT_FILES = 20

_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}


@dataclass(frozen=True, slots=True)
class Attachment:
    media_type: str
    data: bytes


@dataclass(frozen=True, slots=True)
class Outcome:
    text: str
    attachments: tuple[Attachment, ...] = ()
    is_error: bool = False


def read_outcome(result: Mapping[str, Any], redact: Callable[[str], str]) -> Outcome:
    """`result` is a valid `CallToolResult`, as on the wire."""
    texts: list[str] = []
    attachments: list[Attachment] = []
    for block in result["content"]:
        part = block["resource"] if block["type"] == "resource" else block
        if "uri" in part:
            texts.append(
                " ".join(filter(None, [f"[{part['uri']}]", part.get("name"), part.get("description")]))
            )
        if "text" in part:
            texts.append(part["text"])
        elif encoded := part.get("data") or part.get("blob"):
            try:
                attachments.append(Attachment(part.get("mimeType", ""), b64decode(encoded)))
            except (binascii.Error, ValueError):
                texts.append("[An attachment was left out: it is not valid Base64.]")
    if (structured := result.get("structuredContent")) is not None and not _repeats(structured, texts):
        texts.append(json.dumps(structured, ensure_ascii=False))
    if len(attachments) > KEPT_FILES:
        texts.append(f"[Only the first {KEPT_FILES} of {len(attachments)} attachments were kept.]")
    return Outcome(redact("\n".join(texts)), tuple(attachments[:KEPT_FILES]), result.get("isError", False))


def _repeats(structured: Any, texts: list[str]) -> bool:
    """Whether the text says the same. Many servers send it twice, a plain value or list wrapped in one key."""

    def parsed(text: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return text

    values = list(map(parsed, texts))
    forms = [*texts, *values, texts, values]
    wrapped = list(structured.values()) if isinstance(structured, dict) and len(structured) == 1 else []
    return bool(texts) and any(value in forms for value in (structured, *wrapped))


def as_result(outcome: Outcome, folder: Path) -> Result:
    """Images that a model can take are passed on. Other attachments are saved in `folder`."""
    lines = [outcome.text] if outcome.text else []
    images: list[Image] = []
    for attachment in outcome.attachments:
        data = attachment.data
        if (media_type := _image_type(data)) and len(data) <= MAX_IMAGE_BYTES and len(images) < MAX_IMAGES:
            images.append(Image(media_type, b64encode(data).decode()))
            lines.append(f"[Image {len(images)} is attached.]")
        else:
            lines.append(f"[A file of {len(data)} bytes was saved as {_save(attachment, folder)}]")
    nothing = "The tool failed, and gave no reason." if outcome.is_error else "The tool returned nothing."
    return Result("\n".join(lines) or nothing, tuple(images), outcome.is_error)


def _image_type(data: bytes) -> str | None:
    """Providers refuse an image whose label is wrong, so the label is not believed."""
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for signature, kind in _SIGNATURES.items() if data.startswith(signature)), None)


def _save(attachment: Attachment, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    suffix = mimetypes.guess_extension(attachment.media_type) or ".bin"
    path = folder / (hashlib.sha256(attachment.data).hexdigest()[:16] + suffix)
    path.write_bytes(attachment.data)
    older = sorted(set(folder.iterdir()) - {path}, key=lambda file: file.stat().st_mtime_ns, reverse=True)
    for file in older[KEPT_FILES - 1 :]:
        file.unlink(missing_ok=True)
    return path
