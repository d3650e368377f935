#!/usr/bin/env bash
# The sandbox, and the programs that tests/entities/capabilities/execution runs inside it.
set -euo pipefail
wanted=()
for pair in bwrap:bubblewrap git:git node:nodejs pip3:python3-pip; do
  [ -x "/usr/bin/${pair%:*}" ] || wanted+=("${pair#*:}")
done
if [ ${#wanted[@]} -gt 0 ]; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${wanted[@]}"
fi
