#!/usr/bin/env bash
# The Blender that tests/entities/capabilities/spatial/blender runs. Its glTF exporter needs the system's NumPy.
set -euo pipefail
if [ ! -x /usr/bin/blender ] || [ ! -d /usr/lib/python3/dist-packages/numpy ]; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends blender python3-numpy
fi
