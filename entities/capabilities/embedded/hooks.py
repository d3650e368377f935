import os
from collections.abc import Callable
from pathlib import Path

from entities.capabilities.embedded.client import Embedded
from entities.capabilities.embedded.weights import fetch
from entities.interface import ModelServer, Secrets

open_model = Embedded


def prepare_model(
    server: ModelServer, base_dir: Path, secrets: Secrets, report: Callable[[str], None]
) -> None:
    fetch(secrets.expand(server.model or ""), base_dir=base_dir, environ=os.environ, report=report)
