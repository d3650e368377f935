#!/usr/bin/env bash
# Two voices and the smallest Whisper, which the tests then use offline.
set -euo pipefail
export HF_HOME=${HF_HOME:-$PWD/.cache/huggingface}

.venv/bin/python - <<'PYTHON'
import os
from pathlib import Path

from entities.capabilities.voice.settings import DEFAULT_VOICE
from entities.capabilities.voice.model_cache import ModelCache

cache = ModelCache(os.environ)
for voice in (DEFAULT_VOICE, "en_US-john-medium"):
    print(cache.voice(voice, Path()))
print(cache.whisper("openai/whisper-tiny", Path()))
PYTHON
