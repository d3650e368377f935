#!/usr/bin/env bash
# The package as users get it: built into a wheel, and installed with no extras, and with what a cluster needs.
set -euo pipefail
rm -rf .cache/dist
.venv/bin/uv build -q --wheel -o .cache/dist
.venv/bin/uv venv -q --clear -p .venv/bin/python .cache/wheel
.venv/bin/uv pip install -q --compile-bytecode -p .cache/wheel .cache/dist/*.whl
.venv/bin/uv venv -q --clear -p .venv/bin/python .cache/wheel-postgres
.venv/bin/uv pip install -q --compile-bytecode -p .cache/wheel-postgres "$(echo .cache/dist/*.whl)[postgres]"
