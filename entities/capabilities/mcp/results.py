"""What a server's answer becomes for the model."""

import binascii
import hashlib
import json
import mimetypes
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from entities.base import pictures
from entities.interface import Image, Result

MAX_IMAGES = 8
KEPT_FILES = 20

_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}
_TEXT_TYPE = re.compile(r"text/.*|application/(.*\+)?(json|xml|(x-)?yaml)(;.*)?")


@dataclass(frozen=True, slots=True)
class Attachment:
    media_type: str
    data: bytes


@dataclass(frozen=True, slots=True)
class Asked:
    """A question that waits for its answer."""

    id: str
    words: str
    """For the person. Empty if they have had it."""
    params: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Outcome:
    text: str
    attachments: tuple[Attachment, ...] = ()
    is_error: bool = False
    questions: tuple[Asked, ...] = ()
    """If there are any, the call goes on once they are answered."""


def read_outcome(result: Mapping[str, Any], redact: Callable[[str], str]) -> Outcome:
    """`result` is a valid `CallToolResult`, as on the wire."""
    texts: list[str] = []
    attachments: list[Attachment] = []
    for block in result["content"]:
        part = block["resource"] if block["type"] == "resource" else block
        if "uri" in part:
            about = [part.get(key) for key in ("name", "title", "description")]
            texts.append(" ".join(filter(None, [f"[{part['uri']}]", *dict.fromkeys(about)])))
        if "text" in part:
            texts.append(part["text"])
        elif encoded := part.get("data") or part.get("blob"):
            try:
                attachment = Attachment(part.get("mimeType", ""), b64decode(encoded))
            except (binascii.Error, ValueError):
                texts.append("[An attachment was left out: it is not valid Base64.]")
                continue
            if _TEXT_TYPE.fullmatch(attachment.media_type):
                texts.append(attachment.data.decode("utf-8-sig", "replace"))
            else:
                attachments.append(attachment)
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
        if len(images) < MAX_IMAGES and (image := pictures.from_bytes(data) or _as_it_is(data)):
            images.append(image)
            lines.append(f"[Image {len(images)} is attached.]")
        else:
            lines.append(f"[A file of {len(data)} bytes was saved as {_save(attachment, folder)}]")
    nothing = "The tool failed, and gave no reason." if outcome.is_error else "The tool returned nothing."
    return Result("\n".join(lines) or nothing, tuple(images), outcome.is_error)


def _as_it_is(data: bytes) -> Image | None:
    """Pillow refuses flaws that providers forgive. Those refuse a wrong label, so the server's is not believed."""
    kind = next((kind for signature, kind in _SIGNATURES.items() if data.startswith(signature)), None)
    return Image(kind, b64encode(data).decode()) if kind and len(data) <= pictures.MAX_BYTES else None


def _save(attachment: Attachment, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    suffix = mimetypes.guess_extension(attachment.media_type) or ".bin"
    path = folder / (hashlib.sha256(attachment.data).hexdigest()[:16] + suffix)
    path.write_bytes(attachment.data)
    older = sorted(set(folder.iterdir()) - {path}, key=lambda file: file.stat().st_mtime_ns, reverse=True)
    for file in older[KEPT_FILES - 1 :]:
        file.unlink(missing_ok=True)
    return path
