"""Which populace is installed on this node."""

import hashlib
from importlib.metadata import version
from pathlib import Path

PACKAGES = ("populace", "cluster", "actors", "surfaces", "entities", "configs")
_CODE = (".py", ".sql")


def installed() -> str:
    """The version and a digest of the code, since two builds of a checkout can have the same version."""
    root, digest = Path(__file__).parent.parent, hashlib.sha256()
    for package in PACKAGES:
        for file in sorted(path for path in (root / package).rglob("*") if path.suffix in _CODE):
            digest.update(f"{file.relative_to(root).as_posix()}\0".encode() + file.read_bytes())
    return f"{version('populace')}+{digest.hexdigest()[:8]}"
