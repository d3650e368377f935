"""Where the tests find the smallest real model, and a sink that keeps what it says."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from entities.capabilities.embedded.weights import TINY, Cache
from tests.support.programs import missing

ROOT = Path(__file__).parents[2]


def hf_home():
    """A cache that holds the smallest model, so that nothing is downloaded."""
    for folder in filter(None, (os.environ.get("HF_HOME"), str(ROOT / ".cache/huggingface"))):
        if Cache({"HF_HOME": folder}).find(TINY):
            return folder
    return missing("the smallest model (.ci/setup.d/model.sh)")


@dataclass
class Heard:
    deltas: list = field(default_factory=list)
    resets: int = 0
    statuses: list = field(default_factory=list)

    def status(self, text):
        self.statuses.append(text)

    def delta(self, text):
        self.deltas.append(text)

    def reset(self):
        self.deltas.clear()
        self.resets += 1
