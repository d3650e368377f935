"""From `inference.model` to a GGUF file on this machine."""

import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from entities.base.errors import ConfigError
from entities.base.extras import require_extra
from entities.capabilities.embedded.names import HubName, locate

if TYPE_CHECKING:
    from entities.capabilities.embedded.hub import Hub

DEFAULT = HubName("unsloth/Qwen3-4B-Instruct-2507-GGUF", "Q4_K_M")
FALLBACK = HubName("HuggingFaceTB/SmolLM3-3B")
TINY = HubName("HuggingFaceTB/SmolLM2-360M-Instruct")
CONVERTED = {
    FALLBACK: (
        f"The embedded model is {FALLBACK}. It is small: it manages everyday tasks, and makes mistakes. "
        "For a stronger and faster one, set ANTHROPIC_API_KEY or OPENAI_API_KEY, or run Ollama."
    ),
    TINY: f"{TINY} only shows that things work. It makes things up, and seldom uses a tool well.",
}
"""The models that are published only as safetensors, each with what a person should know before trusting it."""
CONVERTED_TEMPERATURE = 0.2

_SOURCE_FILES = ("config.json", "tokenizer.json")
_RECIPE = 2
"""Of the conversion. Raise it when that changes, so that cached files are made again."""
_STALE_SECONDS = 3600


@dataclass(frozen=True, slots=True)
class Weights:
    name: str
    path: Path
    notice: str | None = None
    temperature: float | None = None
    """For when `cognition` sets none."""

    @classmethod
    def of(cls, name: HubName, path: Path) -> "Weights":
        return cls(str(name), path, CONVERTED.get(name), CONVERTED_TEMPERATURE if name in CONVERTED else None)


def fetch(
    model: str | None, *, base_dir: Path, environ: Mapping[str, str], report: Callable[[str], None]
) -> Weights:
    """Blocks until the file is here, or raises `ConfigError`. Once it is here, the network is never used."""
    others = "Set ANTHROPIC_API_KEY, OPENAI_API_KEY or `inference.base_url`, or run Ollama. Otherwise the"
    require_extra("embedded", f"{'The' if model else others} embedded model")
    cache = Cache(environ)
    try:
        if not (model := (model or "").strip()):
            weights = cache.find(DEFAULT) or cache.find(FALLBACK) or _download_default(cache, report)
        elif isinstance(where := locate(model, base_dir, cache.user_home), Path):
            weights = Weights(where.name, where)
        else:
            weights = cache.find(where) or cache.download(where, report)
        with weights.path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise ConfigError(f"{weights.path} is not a GGUF file.")
    except OSError as error:
        raise ConfigError(f"The embedded model can't be read or stored: {error}") from None
    if weights.notice:
        report(weights.notice)
    return weights


def _download_default(cache: "Cache", report: Callable[[str], None]) -> Weights:
    try:
        return cache.download(DEFAULT, report)
    except ConfigError as first:
        report(f"{first} Trying {FALLBACK} instead.")
        try:
            return cache.download(FALLBACK, report)
        except ConfigError as second:
            raise ConfigError(
                f"{first} {second} Connect to the internet, set inference.model to the path of a GGUF file, "
                "or use another provider."
            ) from None


class Cache:
    """`$HF_HOME/populace`. For each hub name it holds a list of the files, written once all are whole."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self.user_home = Path(environ.get("HOME") or Path.home())
        caches = environ.get("XDG_CACHE_HOME") or "~/.cache"
        hf_home = environ.get("HF_HOME") or f"{caches}/huggingface"
        self.hf_home = (self.user_home / hf_home[2:] if hf_home[:2] == "~/" else Path(hf_home)).absolute()
        self._folder = self.hf_home / "populace"

    def find(self, name: HubName) -> Weights | None:
        try:
            lines = self._record(name).read_text("utf-8").splitlines()
        except FileNotFoundError:
            return None
        files = [self.hf_home / line for line in lines]
        if files and all(file.is_file() for file in files):
            return Weights.of(name, files[0])
        return None

    def download(self, name: HubName, report: Callable[[str], None]) -> Weights:
        from entities.capabilities.embedded.hub import Hub

        self._folder.mkdir(parents=True, exist_ok=True)
        self._remove_stale_files()
        hub = Hub(self.hf_home, self._environ, report)
        listing = hub.listing(name.repo)
        if name in CONVERTED:
            files = [self._convert(hub, name, listing, report)]
        else:
            files = [hub.download(name.repo, file).absolute() for file in name.pick(listing)]
        # Relative where possible, so that the cache can be copied to a machine with no network.
        lines = [f.relative_to(self.hf_home) if f.is_relative_to(self.hf_home) else f for f in files]
        with self._replacing(self._record(name)) as staged:
            staged.write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return Weights.of(name, files[0])

    def _convert(self, hub: "Hub", name: HubName, listing: list[str], report: Callable[[str], None]) -> Path:
        from entities.capabilities.embedded.convert import convert

        tensors = [file for file in listing if file.startswith("model") and file.endswith(".safetensors")]
        sources = {file: hub.download(name.repo, file) for file in (*_SOURCE_FILES, *tensors)}
        report(f"Converting {name} to GGUF, which may take a few minutes.")
        target = self._folder / f"{name.repo.partition('/')[2]}.gguf"
        with self._replacing(target) as staged:
            try:
                convert(sources, staged)
            except (ValueError, LookupError) as error:
                folder = sources["config.json"].parents[2]
                raise ConfigError(f"{name} can't be converted: {error}. Delete {folder} and retry.") from None
        return target

    def _record(self, name: HubName) -> Path:
        digest = hashlib.sha256(f"{name}{_RECIPE if name in CONVERTED else ''}".encode()).hexdigest()[:16]
        return self._folder / f"{name.repo.partition('/')[2][:96]}-{digest}.txt"

    @contextmanager
    def _replacing(self, target: Path) -> Iterator[Path]:
        """Each writer has its own file, so a race or a crash leaves the target whole or absent."""
        with tempfile.TemporaryDirectory(dir=self._folder, prefix=".staged-") as folder:
            staged = Path(folder, target.name)
            yield staged
            with staged.open("rb+") as file:
                os.fsync(file.fileno())
            os.replace(staged, target)

    def _remove_stale_files(self) -> None:
        for folder in self._folder.glob(".staged-*"):
            with suppress(OSError):  # another fetch has just finished with it
                for file in folder.iterdir():
                    if file.stat().st_mtime < time.time() - _STALE_SECONDS:
                        file.unlink()
                        folder.rmdir()
