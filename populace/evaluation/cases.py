"""The YAML files of cases."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from entities.base.errors import ConfigError
from entities.base.origin import Role
from entities.catalog.files import read_text
from entities.catalog.parsing import parse
from entities.catalog.problems import Problems
from entities.catalog.resolving import reword
from entities.config.section import Block
from entities.config.timezone import ZoneName

FOLDER = "evals"


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int | float) else value


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


def _moment(text: Any) -> datetime:
    try:
        return datetime.fromisoformat(str(text).upper())
    except ValueError:
        raise ValueError("write it as 2027-01-13 14:20") from None


Text = Annotated[str, BeforeValidator(_as_text)]
Pattern = Annotated[Text, Field(min_length=1), AfterValidator(_compiles)]
"""A regular expression that is searched for, in any letter case."""
Patterns = Annotated[list[Pattern], BeforeValidator(_as_list)]
Moment = Annotated[datetime, BeforeValidator(_moment)]
"""Without an offset, it is in the zone of whoever speaks."""


class Call(Block):
    tool: Pattern
    """Matches the whole name."""
    arguments: dict[str, Pattern] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"tool": value} if isinstance(value, str) else value


class Reminder(Block):
    message: Pattern = "."
    due: Moment | None = None


Calls = Annotated[list[Call], BeforeValidator(_as_list)]
Reminders = Annotated[list[Reminder], BeforeValidator(_as_list)]


class Expectation(Block):
    call: Calls = []
    no_call: Calls = []
    reply: Patterns = []
    not_in_reply: Patterns = []
    memory: Patterns = []
    no_memory: Patterns = []
    reminder: Reminders = []
    no_reminder: Reminders = []
    file: dict[str, Patterns] = {}
    no_file: Annotated[list[Text], BeforeValidator(_as_list)] = []


class Step(Block):
    say: Text | None = Field(None, min_length=1)
    run: str | None = None
    """A tool to call with no model, to set the scene."""
    arguments: dict[str, Any] = {}
    person: Text | None = None
    role: Role | None = None
    name: Text | None = None
    timezone: ZoneName | None = None
    conversation: Text = "main"
    approve: bool = False
    expect: Expectation = Expectation()

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if (self.say is None) == (self.run is None):
            raise ValueError("a step has either `say` or `run`")
        return self


class Task(Block):
    objective: Text = Field(min_length=1)
    check: Text = ""
    """A command that the agent is told must pass."""


class Case(Block):
    name: Text = Field(min_length=1)
    entity: Text
    now: Moment | None = None
    files: dict[str, Text] = {}
    steps: list[Step] = []
    goal: Task | None = None
    hidden_tests: Text = ""
    """The input of `hidden_command`, which runs in the workspace afterwards. No agent sees it."""
    hidden_command: Text = "python3 -"

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if bool(self.steps) == bool(self.goal):
            raise ValueError("a case has either `steps` or `goal`")
        if self.goal and not self.hidden_tests:
            raise ValueError("a case with `goal` needs `hidden_tests`")
        if self.steps and all(step.expect == Expectation() for step in self.steps):
            raise ValueError("no step of this case has `expect`")
        return self


class _File(Block):
    """Its other keys are the defaults of its cases."""

    model_config = ConfigDict(extra="allow")

    cases: list[dict[str, Any]] = Field(min_length=1)


def load_cases(paths: Sequence[Path]) -> list[tuple[str, Case]]:
    """Each case in these files and folders, with the name of its file."""
    with Problems() as problems:
        cases = []
        for file in dict.fromkeys(file for path in paths for file in _files(path)):
            with problems.gather():
                cases += [(str(file), case) for case in _read(file, problems)]
    if not cases:
        raise ConfigError(f"There are no cases in {', '.join(map(str, paths))}.")
    return cases


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise ConfigError(
            f"There is no {path}. Cases are YAML files, usually in a fleet's folder `{FOLDER}`."
        )
    if not path.is_dir():
        return [path]
    found = (file for file in path.rglob("*") if file.suffix.lower() in (".yaml", ".yml"))
    return sorted(file for file in found if not any(part[0] == "." for part in file.relative_to(path).parts))


def _read(file: Path, problems: Problems) -> Iterator[Case]:
    for document in parse(read_text(file, str(file)), str(file)):

        def report(error: ValidationError, *within: str | int, document: Any = document) -> None:
            for detail in error.errors(include_url=False):
                path = (*within, *detail["loc"])
                inherited = within and not document.holds(path[:3]) and document.holds(detail["loc"][:1])
                problems.add(document.problem(detail["loc"] if inherited else path, reword(detail)))

        try:
            given = _File.model_validate(document.body)
        except ValidationError as error:
            report(error)
            continue
        for index, body in enumerate(given.cases):
            try:
                yield Case.model_validate((given.model_extra or {}) | body)
            except ValidationError as error:
                report(error, "cases", index)
