#!/usr/bin/env bash
# three.js and Rapier, for the tests of the world's viewer.
set -euo pipefail
POPULACE_LIBRARIES_DIR=$PWD/.cache/spatial .venv/bin/python -m entities.world.libraries
