"""From a server's `command` and `args`, as people write them, to the words that start it."""

import os
import shlex
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from entities.interface import ConfigError


def argv_of(
    command: str, args: Sequence[str], expand: Callable[[str], str], cwd: Path, env: Mapping[str, str]
) -> list[str]:
    words = [command]
    if len(command.split()) > 1 and not os.path.isfile(cwd / in_home(expand(command), env)):
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise ConfigError(f"Its `command` can't be split into words: {error}.") from None
    argv = [in_home(expand(word), env) for word in (*words, *args)]
    if len(argv) > 2 and (argv[0].lower().removesuffix(".exe"), argv[1].lower()) == ("cmd", "/c"):
        argv = argv[2:]  # as it is written for Windows
    if not shutil.which(argv[0], path=env.get("PATH")) and os.sep not in argv[0]:
        argv[0] = shutil.which(argv[0], path=os.path.dirname(sys.executable)) or argv[0]
    return argv


def in_home(path: str, env: Mapping[str, str]) -> str:
    return env.get("HOME", "~") + path[1:] if path == "~" or path.startswith("~/") else path
