#!/usr/bin/env bash
# The small embedding model that the tests of `recall` use.
set -euo pipefail
export HF_HOME=${HF_HOME:-$PWD/.cache/huggingface}

.venv/bin/python -P tests/support/embedding_model.py prepare
