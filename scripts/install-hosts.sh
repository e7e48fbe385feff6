#!/bin/sh
# Puts the releases of Claude Code, Codex, OpenCode and ccusage that tierdown is tested against in .tools.
set -eu
cd "$(dirname "$0")/.."

# Each folder's packages are installed once. OpenCode 2 has its own, since its program has the same name as version 1's.
install() {
    folder=.tools/$1
    shift
    [ "$(cat "$folder/.installed" 2>/dev/null)" = "$*" ] && return 0
    [ -x .tools/node/bin/node ] || sh scripts/install-node.sh
    mkdir -p "$folder"
    PATH="$PWD/.tools/node/bin:$PATH" npm install --prefix "$folder" --loglevel=error --no-audit --no-fund --no-package-lock "$@"
    echo "$*" >"$folder/.installed"
}

install hosts @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 opencode-ai@1.19.5 @opencode-ai/plugin@1.19.3 ccusage@20.0.24
install opencode2 @opencode/cli@2.2.5
