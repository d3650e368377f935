#!/usr/bin/env bash
# The real language servers, besides the extra's pyright, that tests/entities/capabilities/lsp talks to.
set -euo pipefail
cache=$PWD/.cache/lsp
mkdir -p "$cache"

if [ ! -x /usr/bin/clangd ]; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends clangd
fi
if [ ! -x "$cache/node_modules/.bin/typescript-language-server" ]; then
  npm install --silent --no-audit --no-fund --prefix "$cache" typescript-language-server@4.4.1 typescript@5.9.3
fi
