#!/usr/bin/env bash
# The small model that the tests talk to. With it in the cache, a fleet that names no model uses it offline.
set -euo pipefail
export HF_HOME=${HF_HOME:-$PWD/.cache/huggingface}

.venv/bin/python - <<'PYTHON'
import os
from pathlib import Path

from entities.models.embedded.weights import FALLBACK, fetch

fetch(str(FALLBACK), base_dir=Path(), environ=os.environ, report=print)
PYTHON
