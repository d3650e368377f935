"""Reads a folder in the Agent Skills format (agentskills.io/specification) into one storable value."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from entities.base.text import decoded

MAIN_FILE = "SKILL.md"
MAX_FILE_BYTES = 512 * 1024
MAX_TOTAL_BYTES = 4 * 1024 * 1024
MAX_ENTRIES = 500
MAX_FRONT_MATTER_CHARS = 16 * 1024
MAX_FRONT_MATTER_DEPTH = 16

_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)
_ENTRY = re.compile(r"^([\w-]+):[ \t]*(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
_MAX_CHARS = {"name": 64, "description": 1024, "compatibility": 500}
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

    @property
    def fault(self) -> str | None:
        """Why it can't be used. It is stored all the same, so that a grant of it stops no Entity."""
        return self.left_out.get(MAIN_FILE)


class _Unusable(Exception):
    """Why a file can't be stored, as the rest of a sentence about it."""


def read_folder(path: Path) -> tuple[Skill, list[str]]:
    """With each way in which it strays from the specification. It is named after its folder."""
    name = re.sub(r"[^a-z0-9_-]+", "-", Path(os.path.abspath(path)).name.lower()).strip("-_")[:64]
    strays: list[str] = []
    try:
        main = _find_main_file(path)
        header, body = _split(_read_text(main))
        fields = _check_fields(_front_matter(header, strays), name, strays)
        files, left_out = _read_bundle(path, main)
    except (_Unusable, OSError) as error:
        fault = f"can't be read: {error.strerror}" if isinstance(error, OSError) else str(error)
        return Skill(name=name, description="", body="", left_out={MAIN_FILE: fault}), []
    return Skill(name=name, **fields, body=body, files=files, left_out=left_out), strays


def _find_main_file(folder: Path) -> Path:
    for entry in sorted(folder.iterdir()):  # upper case sorts first
        if entry.name.lower() == MAIN_FILE.lower():
            return entry
    raise _Unusable("there is no such file. Each skill's folder goes directly in skills/")


def _read_text(file: Path) -> str:
    if not file.is_file():
        raise _Unusable("not a regular file")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise _Unusable(f"larger than {MAX_FILE_BYTES // 1024} KiB")
    if (text := decoded(file.read_bytes())) is None:
        raise _Unusable("not text")
    return re.sub(r"\r\n?", "\n", text)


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


def _front_matter(header: str, strays: list[str]) -> dict[str, Any]:
    """Other products take `description: Use when: asked`, so a value that is not YAML is taken as it stands."""

    def quoted(entry: re.Match[str]) -> str:
        try:
            _parse_front_matter(entry[0])
        except _Unusable:
            strays.append(f"`{entry[1]}` is not valid YAML, and is taken as text. Quote it")
            return f"{entry[1]}: '{entry[2].replace(chr(39), chr(39) * 2)}'"
        return entry[0]

    header = header.replace("\xa0", " ")  # text pasted from a web page has no-break spaces
    try:
        parsed = _parse_front_matter(header)
    except _Unusable:
        parsed = _parse_front_matter(header := _ENTRY.sub(quoted, header))
    if re.search(r"^description:[ \t]+[^\s'\"|>].* #\S", header, re.MULTILINE | re.IGNORECASE):
        strays.append("`description` ends at ` #`, which starts a comment in YAML. Quote it")
    return parsed


def _parse_front_matter(header: str) -> dict[str, Any]:
    """Every scalar stays text, so `name: 2048` and `description: no` mean what they say."""
    import yaml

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


def _check_fields(fields: dict[str, Any], name: str, strays: list[str]) -> dict[str, Any]:
    """Other keys are ignored, since each product that reads skills adds its own."""
    texts = {}
    for key, max_chars in _MAX_CHARS.items():
        try:
            texts[key] = _text_field(fields, key)
        except _Unusable as error:
            if key == "description":
                raise
            strays.append(str(error).rstrip("."))
        if len(texts.get(key, "")) > max_chars:
            strays.append(
                f"`{key}` has {len(texts[key]):,} characters, and should have {max_chars:,} at most"
            )
    if not texts["description"]:
        raise _Unusable("`description` is missing or empty")
    if (given := texts.get("name")) != name:
        said = f"{given[:80]!r}, not its folder's" if given else "missing"
        strays.append(f"`name` is {said}. Grant it as `skill:{name}`")
    elif not _NAME.fullmatch(name):
        strays.append("`name` should be lower-case letters and digits, joined by single hyphens")
    return {"description": texts["description"], "compatibility": texts.get("compatibility") or None}


def _text_field(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key, "")
    if not isinstance(value, str):
        raise _Unusable(f"`{key}` must be text. Quote it if it starts with [ or {{.")
    try:  # JSON-style escapes spell an emoji as two halves, which YAML leaves apart
        return " ".join(value.encode("utf-16", "surrogatepass").decode("utf-16").replace("\0", " ").split())
    except UnicodeDecodeError:
        raise _Unusable(f"`{key}` holds an escape that is not a character") from None


def _read_bundle(folder: Path, main: Path) -> tuple[dict[str, str], dict[str, str]]:
    files: dict[str, str] = {}
    left_out: dict[str, str] = {}
    total_bytes = 0
    root = folder.resolve()
    for file in _walk(folder, root, left_out):
        if file == main:
            continue
        name = os.fsencode(file.relative_to(folder)).decode(errors="replace")
        try:
            if not _is_inside(file, root):
                raise _Unusable("a link that leads out of the skill's folder")
            text, size = _read_text(file), file.stat().st_size
            if total_bytes + size > MAX_TOTAL_BYTES:
                raise _Unusable(f"past the skill's {MAX_TOTAL_BYTES // 2**20} MiB of text")
            files[name], total_bytes = text, total_bytes + size
        except (_Unusable, OSError) as error:
            left_out[name] = getattr(error, "strerror", None) or str(error)
    return files, left_out


def _walk(folder: Path, root: Path, left_out: dict[str, str]) -> Iterator[Path]:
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
            del entries[MAX_ENTRIES + 1 :]
            left_out["the rest"] = f"past the skill's {MAX_ENTRIES} files and folders"


def _is_inside(path: Path, root: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(root)
