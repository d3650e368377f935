"""Stand-ins for OpenAI's images API, a Stable Diffusion web UI and fal, each with its documented rules."""

import struct
import zlib
from base64 import b64encode

from aiohttp import web

KEY = "image-key-123456"


def png(width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes((width + 1) * height)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


def _encoded(width, height):
    return b64encode(png(width, height)).decode()


def serve_images(website):
    def refusal(message, status=400):
        return web.json_response({"error": {"message": message}}, status=status)

    async def openai(request):
        body = await request.json()
        if (given := request.headers.get("Authorization", "")) != f"Bearer {KEY}":
            return refusal(f"Incorrect API key provided: {given}", 401)
        if unknown := body.keys() - {"prompt", "model", "size", "n", "quality", "output_format"}:
            return refusal(f"Unknown parameter: {unknown.pop()}")
        if not body.get("model", "").startswith("gpt-image-") or not 0 < len(body["prompt"]) <= 32_000:
            return refusal("Invalid model or prompt.")
        width, height = map(int, body.get("size", "1024x1024").split("x"))
        if width % 16 or height % 16 or not 655_360 <= width * height <= 8_294_400:
            return refusal("Invalid size.")
        return web.json_response({"created": 1, "data": [{"b64_json": _encoded(width, height)}]})

    async def txt2img(request):
        body = {
            "width": 512,
            "height": 512,
            "negative_prompt": "",
            "override_settings": {},
        } | await request.json()
        kinds = {
            "prompt": str,
            "negative_prompt": str,
            "width": int,
            "height": int,
            "override_settings": dict,
        }
        if not all(isinstance(value, kinds[key]) for key, value in body.items()):
            return web.json_response({"detail": [{"msg": "wrong type"}]}, status=422)
        images = [_encoded(body["width"], body["height"])]
        return web.json_response({"images": images, "parameters": body, "info": "{}"})

    async def fal(request):
        if request.headers.get("Authorization") != f"Key {KEY}":
            return web.json_response({"detail": "Unauthorized"}, status=401)
        body = await request.json()
        size = body.get("image_size", {"width": 1024, "height": 768})
        url = f"data:image/png;base64,{_encoded(**size)}" if body.get("sync_mode") else website.url("/gone")
        return web.json_response(
            {"images": [{"url": url}], "has_nsfw_concepts": ["unsafe" in body["prompt"]]}
        )

    website.routes |= {
        "/v1/images/generations": openai,
        "/sdapi/v1/txt2img": txt2img,
        "/fal-ai/flux/schnell": fal,
    }
