"""Encrypts the secrets that the store has to hold."""

import hashlib
import json
import os
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any

from entities.base.errors import ConfigError
from entities.services.site import Services

_VERSION = "v1"
_NONCE_BYTES = 12
NEXT_KEY = "secret_key.next"
"""A file in the home while the key is being rotated, so that a crash then locks nothing away."""


class Vault:
    """AES-256-GCM. A value is sealed for one purpose, so that a copy of it in another row opens nothing."""

    def __init__(self, *passphrases: str) -> None:
        """It seals with the first, and opens with any."""
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        # A person may have chosen the passphrase, so guessing it is made costly: 50 ms a try. Keep the vault.
        self._ciphers = [
            AESGCM(hashlib.scrypt(os.fsencode(each), salt=b"populace vault", n=2**14, r=8, p=1, dklen=32))
            for each in passphrases
        ]

    @classmethod
    def of(cls, site: Services) -> "Vault":
        return cls(site.home.secret_key(site.environ), *filter(None, [site.home.read(NEXT_KEY)]))

    def seal(self, value: Any, purpose: str) -> str:
        """Encrypt a JSON value as ASCII text."""
        nonce = os.urandom(_NONCE_BYTES)
        encrypted = self._ciphers[0].encrypt(nonce, json.dumps(value).encode(), purpose.encode())
        return f"{_VERSION}:{b64encode(nonce + encrypted).decode()}"

    def open(self, sealed: str, purpose: str) -> Any:
        from cryptography.exceptions import InvalidTag

        for cipher in self._ciphers:
            with suppress(InvalidTag, ValueError):
                data = b64decode(sealed.removeprefix(f"{_VERSION}:"), validate=True)
                return json.loads(cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], purpose.encode()))
        raise ConfigError(
            "A stored secret can't be decrypted with this POPULACE_SECRET_KEY. "
            "Restore the key that it was saved with, or save the secret again."
        )
