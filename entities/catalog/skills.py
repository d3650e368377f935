"""Reads a folder in the Agent Skills format (agentskills.io/specification) into one storable value."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from entities.base.errors import ConfigError

MAIN_FILE = "SKILL.md"
MAX_FILE_BYTES = 512 * 1024
MAX_TOTAL_BYTES = 4 * 1024 * 1024
MAX_ENTRIES = 500
MAX_FRONT_MATTER_CHARS = 16 * 1024
MAX_FRONT_MATTER_DEPTH = 16

_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)
_IGNORED_FOLDERS = ("__pycache__", "node_modules")


class Skill(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str
    description: str
    compatibility: str | None = None
    body: str
    files: dict[str, str] = {}
    """The folder's other text files, by their path from it."""
    left_out: dict[str, str] = {}
    """The paths that were not stored, each with the reason."""


class _Unusable(Exception):
    """Why a file can't be stored, as the rest of a sentence about it."""


def read_folder(path: Path) -> Skill:
    """Raises `ConfigError`, naming the file and the cause."""
    try:
        main = _find_main_file(path)
        try:
            header, body = _split(_read_text(main))
            fields = _check_fields(_parse_front_matter(header), Path(os.path.abspath(path)).name)
        except _Unusable as error:
            raise ConfigError(f"{main}: {error}") from None
        files, left_out = _read_bundle(path, main)
    except OSError as error:
        raise ConfigError(f"{error.filename or path} can't be read: {error.strerror}") from None
    return Skill(**fields, body=body, files=files, left_out=left_out)


def _find_main_file(folder: Path) -> Path:
    for entry in sorted(folder.iterdir()):  # upper case sorts first
        if entry.name.lower() == MAIN_FILE.lower():
            return entry
    raise ConfigError(f"{folder} has no {MAIN_FILE}")


def _read_text(file: Path) -> str:
    if not file.is_file():
        raise _Unusable("not a regular file")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise _Unusable(f"larger than {MAX_FILE_BYTES // 1024} KiB")
    try:
        text = file.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise _Unusable("not UTF-8 text") from None
    if "\0" in text:
        raise _Unusable("not UTF-8 text")
    return text


def _split(text: str) -> tuple[str, str]:
    """The front matter, padded so that its lines keep their numbers, and the body."""
    before, *rest = _FENCE.split(text, maxsplit=2)
    if before.strip() or not rest:
        raise _Unusable("it must start with a line of ---, then `name:` and `description:`, then --- again")
    if len(rest) == 1:
        raise _Unusable("the front matter has no closing line of ---")
    if len(rest[0]) > MAX_FRONT_MATTER_CHARS:
        raise _Unusable(f"the front matter is longer than {MAX_FRONT_MATTER_CHARS} characters")
    return "\n" * before.count("\n") + rest[0], rest[1].lstrip("\n").rstrip()


def _parse_front_matter(header: str) -> dict[str, Any]:
    """Every scalar stays text, so `name: 2048` and `description: no` mean what they say."""
    import yaml

    header = header.replace("\xa0", " ")  # text pasted from a web page has no-break spaces
    try:
        depth = 0
        for event in yaml.parse(header, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_FRONT_MATTER_DEPTH:
                raise _Unusable(f"the front matter is nested more than {MAX_FRONT_MATTER_DEPTH} deep")
        # Nodes, not values: an alias is one more reference to its node, and is never expanded.
        root = yaml.compose(header, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise _Unusable(
            f"{line}{error.problem}. Indent with spaces, and quote a value that holds a colon or starts with a symbol."
        ) from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise _Unusable("the front matter holds a character that YAML does not allow") from None
    if not isinstance(root, yaml.MappingNode):
        raise _Unusable("the front matter must have `name: …` and `description: …`, one a line")
    fields: dict[str, Any] = {}
    for key, value in root.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value.lower() in fields:
                raise _Unusable(f"line {key.start_mark.line + 1}: `{key.value}` is given twice")
            fields[key.value.lower()] = value.value
    return fields


def _check_fields(fields: dict[str, Any], folder_name: str) -> dict[str, Any]:
    """Other keys are ignored, since each product that reads skills adds its own."""
    name = _text_field(fields, "name", 64)
    description = _text_field(fields, "description", 1024)
    if not name or not description:
        raise _Unusable(f"`{'description' if name else 'name'}` is missing or empty")
    if not _NAME.fullmatch(name):
        raise _Unusable(f"the name {name!r} must be lower-case letters and digits, joined by single hyphens")
    if name != folder_name:
        raise _Unusable(f"the name {name!r} must be the same as its folder's, which is {folder_name!r}")
    compatibility = _text_field(fields, "compatibility", 500) or None
    return {"name": name, "description": description, "compatibility": compatibility}


def _text_field(fields: dict[str, Any], key: str, max_chars: int) -> str:
    value = fields.get(key, "")
    if not isinstance(value, str):
        raise _Unusable(f"`{key}` must be text. Quote it if it starts with [ or {{.")
    try:  # JSON-style escapes spell an emoji as two halves, which YAML leaves apart
        text = " ".join(value.encode("utf-16", "surrogatepass").decode("utf-16").replace("\0", " ").split())
    except UnicodeDecodeError:
        raise _Unusable(f"`{key}` holds an escape that is not a character") from None
    if len(text) > max_chars:
        raise _Unusable(f"`{key}` has {len(text)} characters, and may have {max_chars}")
    return text


def _read_bundle(folder: Path, main: Path) -> tuple[dict[str, str], dict[str, str]]:
    files: dict[str, str] = {}
    left_out: dict[str, str] = {}
    total_bytes = 0
    root = folder.resolve()
    for file in _walk(folder, root):
        if file == main:
            continue
        name = os.fsencode(file.relative_to(folder)).decode(errors="replace")
        try:
            if not _is_inside(file, root):
                raise _Unusable("a link that leads out of the skill's folder")
            files[name] = _read_text(file)
        except _Unusable as error:
            left_out[name] = str(error)
            continue
        total_bytes += file.stat().st_size
        if total_bytes > MAX_TOTAL_BYTES:
            raise ConfigError(f"{folder} holds more than {MAX_TOTAL_BYTES // 2**20} MiB of text")
    return files, left_out


def _walk(folder: Path, root: Path) -> Iterator[Path]:
    """Hidden entries, such as `.env` and `.git`, are no part of a skill."""
    entries = [folder]
    for entry in entries:
        if not (entry.is_dir() and _is_inside(entry, root)):
            yield entry
            continue
        entries += sorted(
            child for child in entry.iterdir() if child.name[0] != "." and child.name not in _IGNORED_FOLDERS
        )
        if len(entries) - 1 > MAX_ENTRIES:
            raise ConfigError(f"{folder} holds more than {MAX_ENTRIES} files and folders")


def _is_inside(path: Path, root: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(root)
