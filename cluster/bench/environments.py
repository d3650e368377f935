"""The peers' own Python environments. Making them is the only step that needs the network."""

import subprocess
import sys
from pathlib import Path

FOLDER = Path(".cache", "bench")
REQUIREMENTS = {
    "agno": ["agno[openai,sqlite]>=3.1,<3.2"],
    "openai-agents": ["openai-agents>=0.28,<0.29"],
    "langgraph": [
        "langgraph>=1.3,<1.4",
        "langchain>=1.7,<1.8",
        "langchain-openai>=1.8,<1.9",
        "langgraph-checkpoint-sqlite>=3.1,<3.2",
    ],
}
INSTALL_SECONDS = 900


def python(peer: str) -> Path:
    return (FOLDER / peer / "bin" / "python").absolute()


def is_installed(peer: str) -> bool:
    stamp = _stamp(peer)
    return stamp.exists() and stamp.read_text(encoding="utf-8").split() == REQUIREMENTS[peer]


def install(peer: str) -> None:
    """pip compiles bytecode, without which a peer would start slower than it does for its users."""
    print(f"Installing {peer} into {FOLDER / peer}.", flush=True)
    subprocess.run([sys.executable, "-m", "venv", "--clear", FOLDER / peer], check=True)
    pip = [str(python(peer)), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, *REQUIREMENTS[peer]], check=True, timeout=INSTALL_SECONDS)
    _stamp(peer).write_text("\n".join(REQUIREMENTS[peer]), encoding="utf-8")


def version(peer: str) -> str:
    ask = [str(python(peer)), "-c", f"from importlib.metadata import version; print(version({peer!r}))"]
    return subprocess.check_output(ask, text=True).strip()


def _stamp(peer: str) -> Path:
    return FOLDER / peer / "requirements.txt"
