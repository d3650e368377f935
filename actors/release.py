"""Which populace is installed on this node."""

import hashlib
import os
from pathlib import Path

PACKAGES = ("populace", "cluster", "actors", "surfaces", "entities", "configs")
_CODE = (".py", ".sql")
_ROOT = Path(__file__).parent.parent


def installed() -> str:
    """The version and a digest of the code, since two builds of a checkout can have the same version."""
    from importlib.metadata import version

    digest = hashlib.sha256()
    for package in PACKAGES:
        for file in sorted(path for path in (_ROOT / package).rglob("*") if path.suffix in _CODE):
            digest.update(f"{file.relative_to(_ROOT).as_posix()}\0".encode() + file.read_bytes())
    return f"{version('populace')}+{digest.hexdigest()[:8]}"


def migrations() -> frozenset[str]:
    """Tells apart the releases that can't share a store, and is quick enough for every wake."""
    return frozenset(
        name for name in os.listdir(_ROOT / "entities/store/migrations") if name.endswith(".sql")
    )
