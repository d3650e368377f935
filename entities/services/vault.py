"""Encrypts the secrets that the store has to hold."""

import hashlib
import json
import os
from base64 import b64decode, b64encode
from typing import Any

from entities.base.errors import ConfigError
from entities.services.site import Services

_VERSION = "v1"
_NONCE_BYTES = 12


class Vault:
    """AES-256-GCM. A value is sealed for one purpose, so that a copy of it in another row opens nothing."""

    def __init__(self, passphrase: str) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        # A person may have chosen the passphrase, so guessing it is made costly: 50 ms a try. Keep the vault.
        key = hashlib.scrypt(os.fsencode(passphrase), salt=b"populace vault", n=2**14, r=8, p=1, dklen=32)
        self._cipher = AESGCM(key)

    @classmethod
    def of(cls, site: Services) -> "Vault":
        return cls(site.home.secret_key(site.environ))

    def seal(self, value: Any, purpose: str) -> str:
        """Encrypt a JSON value as ASCII text."""
        nonce = os.urandom(_NONCE_BYTES)
        encrypted = self._cipher.encrypt(nonce, json.dumps(value).encode(), purpose.encode())
        return f"{_VERSION}:{b64encode(nonce + encrypted).decode()}"

    def open(self, sealed: str, purpose: str) -> Any:
        from cryptography.exceptions import InvalidTag

        try:
            data = b64decode(sealed.removeprefix(f"{_VERSION}:"), validate=True)
            return json.loads(
                self._cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], purpose.encode())
            )
        except (InvalidTag, ValueError):
            raise ConfigError(
                "A stored secret can't be decrypted with this POPULACE_SECRET_KEY. "
                "Restore the key that it was saved with, or save the secret again."
            ) from None
