"""The package's extras: whether one is installed, and how to get it."""

import shlex
from importlib.metadata import requires
from importlib.util import find_spec

from entities.base.errors import ConfigError

MODULES = {
    "browser": ("playwright",),
    "computer": ("pyautogui", "mss", "PIL"),
    "discord": ("discord",),
    "embedded": ("xllamacpp", "huggingface_hub", "gguf"),
    "github": ("graphql",),
    "launcher-macos": ("rumps",),
    "lsp": ("pygls",),
    "macos": ("markdownify",),
    "pdf": ("pypdf",),
    "postgres": ("psycopg",),
    "scraper": ("bs4", "lxml"),
    "slack": ("slack_sdk",),
    "telegram": ("telegram",),
    "voice": ("piper", "faster_whisper", "safetensors"),
    "youtube": ("youtube_transcript_api", "yt_dlp"),
}
"""What shows that each is installed. Looking for a module does not import it."""


def install_command(extra: str) -> str:
    """By its packages, since there may be no checkout, and the name `populace` on PyPI is not this project's."""
    listed = (line.replace('"', "'").partition(";") for line in requires("populace") or ())
    return shlex.join(
        ["pip", "install", *(name for name, _, when in listed if f"extra == '{extra}'" in when)]
    )


def needs_extra(extra: str, what: str = "This") -> str:
    return f"{what} needs the `{extra}` extra. Run: {install_command(extra)}"


def missing_extra(extra: str, what: str = "This") -> str | None:
    return None if all(map(find_spec, MODULES[extra])) else needs_extra(extra, what)


def require_extra(extra: str, what: str = "This") -> None:
    if missing := missing_extra(extra, what):
        raise ConfigError(missing)
