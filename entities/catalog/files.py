"""Finds and reads the files that PATH arguments name."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from entities.base.errors import ConfigError
from entities.catalog.skills import Skill, read_folder

MAX_FILE_BYTES = 16 * 2**20

Kind = Literal["defaults", "template", "entities"]


class File(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Kind
    path: str
    """As messages show it."""
    text: str
    folder: str | None = None
    """The fleet's folder that it is in, where its relative paths start. Default: the bundle's `base_dir`."""

    @property
    def name(self) -> str:
        return _name(Path(self.path))


class Bundle(BaseModel):
    """Files as they were read. They travel as text, and are parsed where they are applied."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    base_dir: str
    """The first of the fleet's folders."""
    files: list[File] = Field([], fail_fast=True)
    skills: dict[str, Skill] = {}
    warnings: list[str] = []
    has_folder: bool = False
    """A whole folder was read, so a template or skill that is missing here was left out on purpose."""

    @property
    def folders(self) -> list[Path]:
        return [Path(each) for each in dict.fromkeys(file.folder or self.base_dir for file in self.files)]

    def moved(self, to: Callable[[Path], Path]) -> "Bundle":
        def move(folder: str | None) -> str:
            return str(to(Path(folder or self.base_dir)))

        files = [file.model_copy(update={"folder": move(file.folder)}) for file in self.files]
        return self.model_copy(update={"base_dir": move(None), "files": files})


def load(paths: Sequence[Path], base_dir: Path) -> Bundle:
    """Read files and folders. A relative PATH starts from `base_dir`."""
    base_dir = base_dir.absolute()
    files: dict[Path, File] = {}
    skills: dict[str, Skill] = {}
    warnings: list[str] = []
    has_folder = False
    try:
        for given in paths:
            path = Path(os.path.abspath(base_dir / given.expanduser()))
            has_folder |= path.is_dir()
            found = list(_in_folder(path)) if path.is_dir() else [(_kind_alone(path), path)]
            for kind, file in found:
                label = str(file.relative_to(base_dir) if file.is_relative_to(base_dir) else file)
                folder = file.parents[file.parent.name in ("entities", "templates")]
                files[file] = File(
                    kind=kind,
                    path=_storable(label),
                    text=read_text(file, label),
                    folder=_storable(str(folder)),
                )
            if not _add_skills(path / "skills", skills, warnings) and not found:
                raise ConfigError(f"{given} holds no *.yaml file. `populace init` writes a starter folder.")
    except OSError as error:
        raise ConfigError(f"{error.filename}: {error.strerror}") from None
    first = next((file.folder for file in files.values() if file.folder), _storable(str(base_dir)))
    return Bundle(
        base_dir=first, files=[*files.values()], skills=skills, warnings=warnings, has_folder=has_folder
    )


def _name(file: Path) -> str:
    return file.name.partition(".")[0].lower()


def _kind_alone(file: Path) -> Kind:
    if file.parent.name == "templates":
        return "template"
    return "defaults" if file.stem.lower() == "default" else "entities"


def _in_folder(folder: Path) -> Iterator[tuple[Kind, Path]]:
    for file in _yaml_files(folder):
        yield _kind_alone(file), file
    for file in _yaml_files(folder / "entities"):
        yield "entities", file
    for file in _yaml_files(folder / "templates"):
        yield "template", file


def _yaml_files(folder: Path) -> list[Path]:
    return [
        file for file in _visible(folder) if file.suffix.lower() in (".yaml", ".yml") and not file.is_dir()
    ]


def _visible(folder: Path) -> list[Path]:
    """Names that start with a dot belong to editors, macOS and Kubernetes."""
    names = sorted(os.listdir(folder)) if folder.is_dir() else []
    return [folder / name for name in names if not name.startswith(".")]


def read_text(file: Path, label: str) -> str:
    with file.open("rb") as stream:
        content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ConfigError(f"{label} is larger than 16 MiB. Split it into several files.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{label}:{line}: this file is not UTF-8. Save it as UTF-8.") from None


def _storable(path: str) -> str:
    if not path.isprintable() and path.encode(errors="replace").decode() != path:
        raise ConfigError(f"The name {path!a} is not UTF-8. Rename it.")
    return path


def _add_skills(folder: Path, skills: dict[str, Skill], warnings: list[str]) -> bool:
    found = [path for path in _visible(folder) if path.is_dir()]
    for path in found:
        skill, strays = read_folder(path)
        label = os.fsencode(path).decode(errors="replace")
        if not skill.name:
            warnings.append(f"{label} is left out: a skill's folder needs a name with a-z or 0-9 in it")
        elif skills.setdefault(skill.name, skill) != skill:
            warnings.append(
                f"{label} is left out: an earlier folder holds a different skill named {skill.name}"
            )
        else:
            warnings += [f"skill {skill.name}: {stray}" for stray in strays]
    return bool(found)
