"""Which populace is installed on this node."""

import hashlib
import os
from pathlib import Path

from entities.base.manifests import Registry, installed_plugins

PACKAGES = ("populace", "cluster", "actors", "surfaces", "entities", "configs")
_CODE = (".py", ".sql", ".toml")
_ROOT = Path(__file__).parent.parent


def installed() -> str:
    """The version and a digest of the code, since two builds of a checkout can have the same version."""
    from importlib.metadata import version

    plugins = (each for each in Registry(installed_plugins(), {}).usable.values() if not each.is_built_in)
    ours = f"{version('populace')}+{_digest(*(_ROOT / package for package in PACKAGES))}"
    return " with ".join([ours, *(f"the capability {each.name}+{_digest(each.folder)}" for each in plugins)])


def _digest(*folders: Path) -> str:
    digest = hashlib.sha256()
    for folder in folders:
        for file in sorted(path for path in folder.rglob("*") if path.suffix in _CODE):
            digest.update(f"{file.relative_to(folder.parent).as_posix()}\0".encode() + file.read_bytes())
    return digest.hexdigest()[:8]


def migrations() -> frozenset[str]:
    """Tells apart the releases that can't share a store, and is quick enough for every wake."""
    return frozenset(
        name for name in os.listdir(_ROOT / "entities/store/migrations") if name.endswith(".sql")
    )
