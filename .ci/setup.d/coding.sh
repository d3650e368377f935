#!/usr/bin/env bash
# The agent that the coding cases are compared with. Its own model clients, which are large, are not used.
set -euo pipefail
.venv/bin/python -m pip install --quiet --no-deps 'mini-swe-agent>=2.4,<3'
.venv/bin/python -m pip install --quiet jinja2 platformdirs
