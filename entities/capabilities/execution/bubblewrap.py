"""The sandbox: a new root that holds the system's programs, read-only, and the workspace."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from glob import glob
from pathlib import Path

from entities.capabilities.execution.project import project_mounts, stands_alone
from entities.interface import ToolError

WORKSPACE = "/workspace"
"""Where commands find the workspace, besides at its own path."""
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
        *,
        in_place: bool = False,
    ) -> list[str]:
        """With no `workspace`, commands get an empty one. `private` paths show nowhere.

        A workspace `in_place` is at its own path, with what its projects need from outside.
        """
        root = str(workspace) if in_place else WORKSPACE
        size = ["--size", str(reach.memory_mb * 2**20)] if self.sizes_tmpfs else []
        options = [*_CONFINED, *(["--share-net"] if reach.network else [])]
        # Root keeps its uid in here, and would be able to write the kernel's settings in /proc/sys.
        options += ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
        options += [*size, "--tmpfs", "/dev/shm", "--remount-ro", "/dev", *size, "--tmpfs", "/tmp"]
        read_only = ["/"]

        def show(how: str, source: Path, shown: Path) -> None:
            options.extend([how, str(source), str(shown)])
            for path, inside in _hidden(source.resolve(), shown, private):
                options.extend(["--tmpfs", inside] if path.is_dir() else ["--ro-bind", os.devnull, inside])
                read_only.extend([inside] if path.is_dir() else [])

        for path in [*_system_paths(), *(_checked(mount, workspace) for mount in reach.mounts)]:
            show("--ro-bind", Path(path), Path(path))
        for mount in project_mounts(workspace, private) if workspace and in_place else ():
            show("--bind" if mount.writable else "--ro-bind", mount.source, mount.shown)
        if workspace:
            show("--bind", workspace, Path(root))
        else:
            options += [*size, "--tmpfs", WORKSPACE]
        if not any(Path(option).is_relative_to(WORKSPACE) for option in options):
            options += ["--symlink", root, WORKSPACE]
        for name, file in attached.items():
            options += ["--ro-bind-try", str(file), f"{ATTACHMENTS}/{name}"]
        for path in read_only:  # last, since the workspace's own path may lead through a mask
            options += ["--remount-ro", path]
        options += ["--chdir", root]
        for name, value in {**_environment(root), **env}.items():
            options += ["--setenv", name, value]
        return options

    def argv(self, options_fd: int, reach: Reach, argv: Sequence[str], limits: str = "") -> list[str]:
        """The options come through a descriptor, since they hold secrets and anyone can read a command line."""
        # The limit is on data, not address space, of which Node and Java reserve far more than they use.
        limited = f'ulimit -c 0; ulimit -d {reach.memory_mb * 1024} 2>/dev/null; {limits}exec "$@"'
        return [self.program, "--args", str(options_fd), "/bin/sh", "-c", limited, "sh", *argv]


def ulimits(file_bytes: int, processes: int) -> str:
    """For `Bubblewrap.argv`. Before Linux 5.14, the user's processes outside the sandbox would count too."""
    line = f"ulimit -f {max(file_bytes, 0) // 512}; "
    if [int(number) for number in re.findall(r"\d+", os.uname().release)[:2]] >= [5, 14]:
        line += f"{{ ulimit -u {processes} || ulimit -p {processes}; }} 2>/dev/null; "  # in bash, and in dash
    return line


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


def _installations() -> list[Path]:
    """The Python that runs the fleet, and the Node on its PATH, where the system's folders lack them."""
    prefixes = [Path(sys.base_prefix)]
    if (node := shutil.which("node")) and (Path(node).resolve().parent.parent / "include/node").is_dir():
        prefixes.append(Path(node).resolve().parent.parent)
    return [prefix for prefix in prefixes if stands_alone(prefix)]


def _system_paths() -> list[str]:
    paths = [*_SYSTEM, *(path for name in _ETC for path in glob(f"/etc/{name}"))]
    paths += [str(prefix / name) for prefix in _installations() for name in ("bin", "lib", "include", "ssl")]
    return [path for path in paths if os.path.exists(path)]


def _environment(root: str) -> dict[str, str]:
    installed = "".join(f"{prefix}/bin:" for prefix in _installations())
    return {
        "PATH": f"{root}/.local/bin:{installed}/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
        "HOME": root,
        "LANG": "C.UTF-8",
        "XDG_CACHE_HOME": "/tmp/cache",
        "XDG_CONFIG_HOME": f"{root}/.local/config",  # what is under .local does not count as sources
        "GOPATH": f"{root}/.local/go",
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


def _hidden(source: Path, shown: Path, private: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    """Each private path in `source`, and where it would show."""
    within = {path for path in private if path.is_relative_to(source) and path.exists()}
    for path in within:
        if within.isdisjoint(path.parents):
            yield path, str(shown / path.relative_to(source))
