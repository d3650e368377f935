#!/usr/bin/env bash
# The real MCP servers, and the conformance suite, that tests/entities/capabilities/mcp talks to.
set -euo pipefail
cache=$PWD/.cache/mcp
mkdir -p "$cache"

# The conformance suite needs Node 22.
[ -x "$cache/node/bin/node" ] || micromamba create -q -y -p "$cache/node" -c conda-forge nodejs=22
if [ ! -x "$cache/npm/node_modules/.bin/conformance" ]; then
  PATH=$cache/node/bin:$PATH npm install --silent --no-audit --no-fund --prefix "$cache/npm" \
    @modelcontextprotocol/server-everything@2026.8.31 @modelcontextprotocol/conformance@0.1.16
fi

# Version 1 of the Python SDK, which can't share an environment with ours.
if [ ! -x "$cache/v1/bin/mcp-server-git" ]; then
  .venv/bin/uv venv -q --clear -p .venv/bin/python "$cache/v1"
  .venv/bin/uv pip install -q --compile-bytecode -p "$cache/v1" 'mcp<2' mcp-server-git
fi
