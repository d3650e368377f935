"""Standard Webhooks' symmetric signatures, and GitHub's."""

import hmac
from base64 import b64decode, b64encode
from collections.abc import Mapping
from hashlib import sha256

from entities.base.errors import Unauthorized
from entities.capabilities.webhooks.settings import Incoming
from entities.interface import ConfigError, Secrets

TOLERANCE_SECONDS = 300
MIN_KEY_BYTES = 24


def standard_key(secrets: Secrets, variable: str) -> bytes:
    text = secrets.require(variable).strip().removeprefix("whsec_")
    try:
        if len(key := b64decode(text + "=" * (-len(text) % 4), validate=True)) >= MIN_KEY_BYTES:
            return key
    except ValueError:
        pass
    raise ConfigError(
        f"{variable} must be `whsec_` and the Base64 of {MIN_KEY_BYTES} random bytes or more. "
        "Make one with: echo whsec_$(openssl rand -base64 32)"
    )


def sign(key: bytes, id: str, timestamp: str, body: bytes) -> str:
    return f"v1,{b64encode(hmac.digest(key, _bytes(f'{id}.{timestamp}.') + body, sha256)).decode()}"


def verify(hook: Incoming, secrets: Secrets, headers: Mapping[str, str], body: bytes, now: float) -> str:
    """Return the delivery's id."""
    if hook.signature == "github":
        if not (secret := secrets.require(hook.secret_env).strip()):
            raise ConfigError(f"{hook.secret_env} is empty.")
        digest, given = hmac.digest(_bytes(secret), body, sha256), headers.get(hook.signature_header, "")
        if not _any_same([given.removeprefix("sha256=")], [digest.hex(), b64encode(digest).decode()]):
            raise Unauthorized(f"{hook.signature_header} is missing, or is not this body's signature.")
        return headers.get(hook.id_header) or sha256(body).hexdigest()
    id, timestamp, given = (headers.get(f"webhook-{name}", "") for name in ("id", "timestamp", "signature"))
    if not id or not _any_same(
        given.split(), [sign(standard_key(secrets, hook.secret_env), id, timestamp, body)]
    ):
        raise Unauthorized(
            "webhook-signature is missing, or does not fit webhook-id, webhook-timestamp and the body."
        )
    if not timestamp.isdecimal() or abs(float(timestamp) - now) > TOLERANCE_SECONDS:
        raise Unauthorized(f"webhook-timestamp must be within {TOLERANCE_SECONDS} seconds of now.")
    return id


def _any_same(given: list[str], expected: list[str]) -> bool:
    return any(hmac.compare_digest(_bytes(one), _bytes(other)) for one in given for other in expected)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
