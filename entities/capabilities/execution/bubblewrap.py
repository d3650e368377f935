"""The sandbox: a new root that holds the system's programs, read-only, and the workspace."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from glob import glob
from pathlib import Path

from entities.interface import ToolError

WORKSPACE = "/workspace"
"""Where commands find the workspace."""
ATTACHMENTS = "/attachments"
"""And the files that were attached in their conversation, which they can only read."""

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_ETC = (
    *("alternatives", "ld.so.*", "passwd", "group", "nsswitch.conf", "hosts", "resolv.conf", "localtime"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust", "ca-certificates"),
    *("crypto-policies", "os-release", "protocols", "services", "mime.types", "fonts", "java*", "python3*"),
)
"""Not all of /etc, which also holds passwords, keys and registry tokens."""
_CONFINED = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")


@dataclass(frozen=True, slots=True)
class Reach:
    """What a sandboxed command gets besides its workspace."""

    network: bool = False
    mounts: Sequence[str] = ()
    memory_mb: int = 4096


@dataclass(frozen=True, slots=True)
class Bubblewrap:
    program: str
    sizes_tmpfs: bool

    def options(
        self,
        workspace: Path | None,
        reach: Reach,
        env: Mapping[str, str],
        private: Sequence[Path],
        attached: Mapping[str, Path] = {},
    ) -> list[str]:
        """With no `workspace`, commands get an empty one. `private` paths show nowhere."""
        size = ["--size", str(reach.memory_mb * 2**20)] if self.sizes_tmpfs else []
        options = [*_CONFINED, *(["--share-net"] if reach.network else [])]
        # Root keeps its uid in here, and would be able to write the kernel's settings in /proc/sys.
        options += ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
        options += [*size, "--tmpfs", "/dev/shm", "--remount-ro", "/dev", *size, "--tmpfs", "/tmp"]
        for path in [*_system_paths(), *(_checked(mount, workspace) for mount in reach.mounts)]:
            options += ["--ro-bind", path, path, *_masks(Path(path).resolve(), Path(path), private)]
        if workspace:
            options += ["--bind", str(workspace), WORKSPACE, *_masks(workspace, Path(WORKSPACE), private)]
        else:
            options += [*size, "--tmpfs", WORKSPACE]
        for name, file in attached.items():
            options += ["--ro-bind-try", str(file), f"{ATTACHMENTS}/{name}"]
        options += ["--remount-ro", "/", "--chdir", WORKSPACE]
        for name, value in {**_environment(), **env}.items():
            options += ["--setenv", name, value]
        return options

    def argv(self, options_fd: int, reach: Reach, argv: Sequence[str]) -> list[str]:
        """The options come through a descriptor, since they hold secrets and anyone can read a command line."""
        # The limit is on data, not address space, of which Node and Java reserve far more than they use.
        limited = f'ulimit -c 0; ulimit -d {reach.memory_mb * 1024} 2>/dev/null; exec "$@"'
        return [self.program, "--args", str(options_fd), "/bin/sh", "-c", limited, "sh", *argv]


def find_bubblewrap(environ: Mapping[str, str]) -> Bubblewrap | str:
    """Bubblewrap if it works here, or else why not."""
    if program := shutil.which("bwrap", path=environ.get("PATH")):
        return _probe(os.path.abspath(program))
    return "bubblewrap is not installed" if sys.platform == "linux" else "bubblewrap runs only on Linux"


@cache
def _probe(program: str) -> Bubblewrap | str:
    trial = [program, *_CONFINED, "--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"]
    tried = subprocess.run(trial, capture_output=True, text=True, env={})
    if tried.returncode:
        return f"bubblewrap can't make a sandbox here ({tried.stderr.strip()})"
    usage = subprocess.run([program, "--help"], capture_output=True, text=True, env={}).stdout
    return Bubblewrap(program, sizes_tmpfs="--size" in usage)


def _python() -> Path | None:
    """The Python installation that runs the fleet, unless it is mixed with the system's or the user's files."""
    prefix = Path(sys.base_prefix)
    mixed = prefix.is_relative_to("/usr") or prefix.name in ("", ".local")
    return None if mixed else prefix


def _system_paths() -> list[str]:
    paths = [*_SYSTEM, *(path for name in _ETC for path in glob(f"/etc/{name}"))]
    if python := _python():
        paths += [str(python / name) for name in ("bin", "lib", "include", "ssl")]
    return [path for path in paths if os.path.exists(path)]


def _environment() -> dict[str, str]:
    python = f"{prefix}/bin:" if (prefix := _python()) else ""
    return {
        "PATH": f"{WORKSPACE}/.local/bin:{python}/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
        "HOME": WORKSPACE,
        "LANG": "C.UTF-8",
        "XDG_CACHE_HOME": "/tmp/cache",
        "XDG_CONFIG_HOME": f"{WORKSPACE}/.local/config",  # what is under .local does not count as sources
        "GOPATH": f"{WORKSPACE}/.local/go",
        "npm_config_cache": "/tmp/cache/npm",
        "PIP_BREAK_SYSTEM_PACKAGES": "1",  # they are read-only, so pip installs under HOME
    }


def _checked(mount: str, workspace: Path | None) -> str:
    path = Path(mount)
    if not path.exists():
        raise ToolError(f"tools.execution.mounts names {mount}, which does not exist.")
    if path.resolve().parts[1:2] in ((), ("proc",)):
        raise ToolError(f"tools.execution.mounts names {mount}, which would show the fleet's environment.")
    if workspace and any(folder.resolve().is_relative_to(workspace) for folder in path.parents):
        raise ToolError(
            f"tools.execution.mounts names {mount}, which is in the workspace. A command could replace it "
            "with a link to anywhere. Take it off the list."
        )
    return mount


def _masks(source: Path, shown: Path, private: Sequence[Path]) -> Iterator[str]:
    within = {path for path in private if path.is_relative_to(source) and path.exists()}
    for path in within:
        if within.isdisjoint(path.parents):
            inside = str(shown / path.relative_to(source))
            if path.is_dir():
                yield from ("--tmpfs", inside, "--remount-ro", inside)
            else:
                yield from ("--ro-bind", os.devnull, inside)
