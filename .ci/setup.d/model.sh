#!/usr/bin/env bash
# The small model that the tests talk to.
set -euo pipefail
export HF_HOME=${HF_HOME:-$PWD/.cache/huggingface}

.venv/bin/python - <<'PYTHON'
import os
from pathlib import Path

from entities.capabilities.embedded.weights import TINY, fetch

fetch(str(TINY), base_dir=Path(), environ=os.environ, report=print)
PYTHON
