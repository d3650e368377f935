#!/usr/bin/env bash
# The session bus, display and window that tests/entities/capabilities/desktop starts, and Node for its `osascript`.
set -euo pipefail
wanted=()
for pair in dbus-daemon:dbus notify-send:libnotify-bin Xvfb:xvfb xev:x11-utils node:nodejs; do
  [ -x "/usr/bin/${pair%:*}" ] || wanted+=("${pair#*:}")
done
if [ ${#wanted[@]} -gt 0 ]; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${wanted[@]}"
fi
