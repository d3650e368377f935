"""Keeps secrets out of an archive: those that a declaration names, and those that it spells out."""

import json
import re
from collections.abc import Callable, Mapping
from typing import IO, Any

from entities.base.secrets import PLACEHOLDER, RESERVED_PREFIXES
from entities.config.declaration import PERSONA
from entities.gates.redaction import variables_in
from entities.interface import Home, Redactor, Secrets, to_json

SCAN_BYTES = 2**20
_OVERLAP_BYTES = 16 * 1024

_SECRET_NAME = re.compile(
    r"(?:^|[^a-z])(?:key|pat|pwd|pass|auth|sig)$|(?:api.?key|token|secret|passw(?:or)?d|passphrase|credentials?"
    r"|authorization|cookie|secret.key(?:.base)?)$",
    re.IGNORECASE,
)
_LIKE_A_KEY = re.compile(
    r"(?:sk-|gh[opsu]_|github_pat_|glpat-|xox[abp]-|AKIA|hf_)[\w-]{12,}|(?=.*[A-Za-z0-9]{24})[\w:+=-]+"
)
_IN_TEXT = re.compile(
    r"://[^/@:\s]*:(?P<password>[^/\s]+)@"
    r"|(?:^|[?&\s])-{0,2}(?P<name>[\w.-]{1,64})(?:=|: )(?:Bearer |Basic )?(?P<value>[^&\s]+)"
)
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{0,11}")
_URL_PART = re.compile(r"(?<=[/=])[^/?&=@#]+")
_SCHEME = re.compile(r"^(?:Bearer|Basic|Token) +", re.IGNORECASE)
_PLAIN_HEADERS = {"accept", "accept-language", "content-type", "user-agent", "mcp-protocol-version"}
_PROSE = {*PERSONA, "knowledge", "grants"}
_NEVER_SECRET = {"model", "embedding_model", "workspace_dir", "mounts", "cwd", "command"}


def is_secret(name: str, value: str) -> bool:
    """Whether a variable or a setting seems to hold one."""
    return (
        bool(value)
        and value.lower() not in ("true", "false")
        and bool(_SECRET_NAME.search(name) or _is_key(value))
    )


def _is_key(text: str) -> bool:
    return any(map(str.isdigit, text)) and bool(_LIKE_A_KEY.fullmatch(text))


class KnownSecrets:
    """The secret values that export has come across."""

    def __init__(self) -> None:
        self._redactor = Redactor()

    @classmethod
    def of_fleet(cls, home: Home, environ: Mapping[str, str]) -> "KnownSecrets":
        known = cls()
        for name, file in {"POPULACE_TOKEN": "token", "POPULACE_SECRET_KEY": "secret_key"}.items():
            known.add(environ.get(name) or home.read(file))
        known.add_variable("", environ.get("POPULACE_DATABASE_URL", ""))
        return known

    def add(self, value: str | None) -> None:
        """A plain word, as in `PASSWORD=postgres`, would mask ordinary text and cost every file that has it."""
        if value and not _PLAIN_WORD.fullmatch(value):
            self._redactor.add(value)

    def add_named_in(self, document: Mapping[str, Any], secrets: Secrets) -> None:
        """A model's name or a path may also come from a variable, and is no reason to leave out a file."""
        self._redactor.add_named_in(_without(document, _NEVER_SECRET), secrets)

    def add_variable(self, name: str, value: str) -> None:
        if is_secret(name, value):
            self.add(value)
        for match in _IN_TEXT.finditer(value):
            self.add(match["password"])

    def masked(self, text: str) -> str:
        """Text that is JSON stays JSON: only its strings change."""
        if (masked := self._redactor(text)) == text or not text.startswith(("{", "[", '"')):
            return masked
        try:
            return to_json(self.masked_json(json.loads(text)))
        except ValueError:
            return masked

    def masked_json(self, value: Any) -> Any:
        return _each_text(value, self._redactor)

    def are_in(self, file: IO[bytes]) -> bool:
        tail = b""
        while chunk := file.read(SCAN_BYTES):
            text = (tail + chunk).decode(errors="replace")
            if self._redactor(text) != text:
                return True
            tail = chunk[-_OVERLAP_BYTES:]
        return False


class Scrubber:
    """Puts `${NAME}` where a declaration spells out a secret."""

    def __init__(self, entity: str, known: KnownSecrets) -> None:
        self._entity, self._known = entity, known
        self._names: dict[str, str] = {}
        self.replaced: dict[str, str] = {}
        """Where each new variable stands."""

    def __call__(self, value: Any, path: tuple[str, ...] = ()) -> Any:
        if path[:1] and (path[0] in _PROSE or path[-1].endswith("_env")) and "env" not in path[:-1]:
            return value
        if isinstance(value, dict):
            return {key: self(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):  # in `args`, a flag names what follows it
            pairs = zip(["", *value], value, strict=False)
            return [self(item, (*path, _flag_of(str(before), str(item)))) for before, item in pairs]
        if isinstance(value, str) or (type(value) is int and path[-2:-1] == ("env",)):
            scrubbed = self._text(str(value), path)
            return value if scrubbed == str(value) else scrubbed
        return value

    def _text(self, text: str, path: tuple[str, ...]) -> str:
        name = path[-1]
        in_headers = path[-2:-1] == ("headers",) and name.lower() not in _PLAIN_HEADERS
        if _NEVER_SECRET.intersection(path[-2:]) and "env" not in path and "args" not in path:
            return text
        text = PLACEHOLDER.sub(lambda match: self._without_default(match, name, in_headers), text)
        bare = _SCHEME.sub("", text)
        if bare and not PLACEHOLDER.search(text) and (in_headers or is_secret(name, bare)):
            return text.removesuffix(bare) + self._placeholder(bare, name, path)
        text = _IN_TEXT.sub(lambda match: self._part(match, path), text)
        if "://" in text:
            text = _URL_PART.sub(
                lambda m: self._placeholder(m[0], "key", path) if _is_key(m[0]) else m[0], text
            )
        return text

    def _without_default(self, match: re.Match[str], name: str, in_headers: bool) -> str:
        default = match["default"] or ""
        if not (default and (in_headers or is_secret(name, default) or is_secret(match["name"], default))):
            return match[0]
        self._known.add(default)
        self.replaced.setdefault(match["name"], "its own default")
        return f"${{{match['name']}}}"

    def _part(self, match: re.Match[str], path: tuple[str, ...]) -> str:
        group = "password" if match["password"] else "value"
        name, value = match["name"] or "password", match[group]
        if "${" in match[0] or not is_secret(name, value):
            return match[0]
        start, end = (at - match.start() for at in match.span(group))
        return match[0][:start] + self._placeholder(value, name, path) + match[0][end:]

    def _placeholder(self, value: str, hint: str, path: tuple[str, ...]) -> str:
        if value not in self._names:
            stem = re.sub(r"[^A-Z0-9]+", "_", f"{self._entity}_{hint or 'key'}".upper())
            stem = f"_{stem}" if stem[0].isdigit() or stem.startswith(RESERVED_PREFIXES) else stem
            names = (stem + f"_{number}" * (number > 1) for number in range(1, len(self.replaced) + 2))
            self._names[value] = next(name for name in names if name not in self.replaced)
            self.replaced[self._names[value]] = ".".join(filter(None, path))
            self._known.add(value)
        return f"${{{self._names[value]}}}"


def unset_variables(document: Mapping[str, Any], secrets: Secrets) -> list[str]:
    """Those that it needs, for want of a default."""
    needed = _each_text(document, lambda text: PLACEHOLDER.sub(lambda m: m[0] * (m["default"] is None), text))
    return sorted({name for name in variables_in(needed) if secrets.find(name) is None})


def _flag_of(before: str, item: str) -> str:
    names_it = before.startswith("-") and not before.startswith("--no-") and "=" not in before
    return before if names_it and not item.startswith("-") else ""


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _without(value: Any, keys: set[str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _without(item, keys) for key, item in value.items() if key not in keys}
    return [_without(item, keys) for item in value] if isinstance(value, list) else value
