"""What `inference.model` names: a file on this machine, or one of a repository's on the hub."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from entities.base.errors import ConfigError

USUAL_QUANTS = ("Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q8_0")
"""For a name that gives none, the first of these that the repository has."""

_WORD = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"
_HUB_NAME = re.compile(
    rf"(?:(?:https://)?(?:hf|huggingface)\.co/)?(?P<repo>{_WORD}/{_WORD})"
    rf"(?::(?P<quant>{_WORD})|(?:/(?:blob|resolve)/main)?/(?P<file>(?:{_WORD}/)*{_WORD}\.gguf)|/)?",
    re.IGNORECASE | re.ASCII,
)
_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)", re.IGNORECASE)
_MAX_NAME_CHARS = 1024


@dataclass(frozen=True, slots=True)
class HubName:
    repo: str
    quant: str | None = None
    file: str | None = None

    def __str__(self) -> str:
        return self.repo + (f":{self.quant}" if self.quant else f"/{self.file}" if self.file else "")

    def pick(self, listing: Iterable[str]) -> list[str]:
        """The files that make up this model, the one to open first."""
        models: dict[str, list[str]] = {}
        for file in sorted(listing):
            if file.lower().endswith(".gguf") and "mmproj" not in file.lower():  # a vision encoder
                models.setdefault(_PART.sub("", file), []).append(file)
        if not models:
            raise ConfigError(f"{self.repo} holds no GGUF file. Look for a repository that ends in -GGUF.")
        if self.file:
            found = [name for name in models if name == _PART.sub("", self.file)]
        elif self.quant:
            found = _with_quant(models, self.quant)
        elif len(models) == 1:
            found = list(models)
        else:
            found = [name for quant in USUAL_QUANTS for name in _with_quant(models, quant)]
        if not found:
            raise ConfigError(
                f"{self} does not name one of that repository's models. "
                f"Write {self.repo}/FILE, with one of: {', '.join(list(models)[:30])}."
            )
        return models[found[0]]


def _with_quant(names: Iterable[str], quant: str) -> list[str]:
    """The shortest first, so that the plain Q4_K_M comes before a variant such as UD-Q4_K_M."""
    ending = re.compile(rf"(^|[-._]){re.escape(quant)}$", re.IGNORECASE)
    return sorted((name for name in names if ending.search(PurePosixPath(name).stem)), key=len)


def locate(model: str, base_dir: Path, user_home: Path) -> Path | HubName:
    """A file that exists wins over a hub name with the same spelling."""
    if len(model) > _MAX_NAME_CHARS:
        raise ConfigError(f"inference.model is longer than {_MAX_NAME_CHARS} characters.")
    path = (user_home / model[2:] if model.startswith("~/") else base_dir / model).absolute()
    if os.path.isfile(path):
        return path
    is_file_name = model.lower().endswith(".gguf")
    # A mistyped path must not be sent to the hub.
    in_local_folder = is_file_name and os.path.isdir(base_dir / model.partition("/")[0])
    match = _HUB_NAME.fullmatch(model)
    if match and not in_local_folder and (match["file"] or not is_file_name):
        return HubName(match["repo"], match["quant"] and match["quant"].upper(), match["file"])
    if is_file_name or model.startswith(("/", ".", "~")):
        raise ConfigError(f"inference.model: there is no file {path}.")
    raise ConfigError(
        f"inference.model: the embedded model can't be {model!r}. "
        "Give the path of a GGUF file, org/repo, org/repo:QUANT or org/repo/file.gguf."
    )
