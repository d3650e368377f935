"""From a voice's or a model's name to its files on this machine. All of it blocks."""

import hashlib
import logging
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from entities.capabilities.embedded.weights import Cache
from entities.capabilities.voice import catalog
from entities.capabilities.voice.catalog import Listed
from entities.capabilities.voice.settings import VoiceError

if TYPE_CHECKING:
    from entities.capabilities.embedded.hub import Hub

VOICES = "rhasspy/piper-voices"

_READY = ("config.json", "tokenizer.json", "model.bin")
"""Without the tokenizer, faster-whisper would fetch one by itself."""
_READY_MAY_HAVE = ("vocabulary.txt", "vocabulary.json", "preprocessor_config.json")
_CONVERTIBLE = (
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "tokenizer.json",
    "model.safetensors",
)
_REPO = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)

log = logging.getLogger(__name__)


class ModelCache:
    """The hub's usual cache. What is in it is used without the network."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        cache = Cache(environ)
        self._environ, self._user_home, self._hf_home = environ, cache.user_home, cache.hf_home

    def voices(self) -> list[Listed]:
        return catalog.parse((self._files(VOICES, ["voices.json"]) / "voices.json").read_bytes())

    def voice(self, name: str, base_dir: Path) -> Path:
        """Its .onnx file, which has its .onnx.json beside it."""
        if not name.lower().endswith(".onnx"):
            file = catalog.pick(self.voices(), name).file
            return self._files(VOICES, [f"{file}.json", file]) / file
        path = self._path(name, base_dir)
        for needed in (path, Path(f"{path}.json")):
            if not needed.is_file():
                raise VoiceError(f"tools.voice.voice_id: there is no file {needed}.")
        return path

    def whisper(self, name: str, base_dir: Path) -> Path:
        """A folder that faster-whisper loads. A folder that exists wins over a hub name."""
        if not (folder := self._path(name, base_dir)).is_dir():
            if not _REPO.fullmatch(name) or (base_dir / name).parent.is_dir():  # a mistyped path stays here
                raise VoiceError(
                    f"tools.voice.transcription_model: there is no folder {folder}. "
                    "Give a folder, or a hub name such as openai/whisper-base."
                )
            folder = self._find(name, _READY) or self._find(name, _CONVERTIBLE) or self._get_whisper(name)
        if _holds(folder, _READY):
            return folder
        if _holds(folder, _CONVERTIBLE):
            return self._converted(folder)
        raise _no_whisper(name)

    def _get_whisper(self, repo: str) -> Path:
        listing = set(self._hub().listing(repo))
        if listing.issuperset(_READY):
            return self._files(repo, [*listing.intersection(_READY_MAY_HAVE), *_READY])
        if listing.issuperset(_CONVERTIBLE):
            return self._files(repo, _CONVERTIBLE)
        raise _no_whisper(repo)

    def _converted(self, source: Path) -> Path:
        weights = (source / "model.safetensors").resolve()
        digest = hashlib.sha256(f"{weights} {weights.stat().st_mtime_ns}".encode()).hexdigest()[:16]
        if not (target := self._hf_home / "populace" / f"whisper-{digest}").is_dir():
            from entities.capabilities.voice.convert import convert

            log.info("Converting %s for faster-whisper.", source)
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=target.parent, prefix=".converting-") as scratch:
                (staged := Path(scratch, "model")).mkdir()
                convert(source, staged)
                try:
                    os.rename(staged, target)
                except OSError:
                    if not target.is_dir():  # else another fleet on this machine was quicker
                        raise
        return target

    def _files(self, repo: str, files: Sequence[str]) -> Path:
        """The folder of one revision that holds them all. They are downloaded in this order."""
        if not (found := self._find(repo, files)):
            hub = self._hub()
            hub.listing(repo)  # it fails quickly when there is no network, and honours HF_HUB_OFFLINE
            for file in files:
                hub.download(repo, file)
            if not (found := self._find(repo, files)):
                raise VoiceError(f"{repo} changed while it was downloaded. Try again.")
        return found

    def _find(self, repo: str, files: Sequence[str]) -> Path | None:
        """Any revision serves, or downloading one more voice would hide those that came before."""
        hub = Path(self._environ.get("HF_HUB_CACHE") or self._hf_home / "hub")
        revisions = (hub / f"models--{repo.replace('/', '--')}" / "snapshots").glob("*")
        return max((one for one in revisions if _holds(one, files)), key=os.path.getmtime, default=None)

    def _hub(self) -> "Hub":
        from entities.capabilities.embedded.hub import Hub

        return Hub(self._hf_home, self._environ, log.info)

    def _path(self, name: str, base_dir: Path) -> Path:
        return (self._user_home / name[2:] if name.startswith("~/") else base_dir / name).absolute()


def _holds(folder: Path, files: Sequence[str]) -> bool:
    return all((folder / file).is_file() for file in files)


def _no_whisper(name: str) -> VoiceError:
    return VoiceError(
        f"tools.voice.transcription_model: {name} is not a Whisper model. "
        f"It must hold either {', '.join(_READY)}, or {', '.join(_CONVERTIBLE)}."
    )
