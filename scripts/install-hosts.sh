#!/bin/sh
# Puts the releases of Claude Code, Codex, OpenCode and ccusage that tierdown is tested against in .tools/hosts.
set -eu
cd "$(dirname "$0")/.."
packages='@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 opencode-ai@1.19.5 @opencode-ai/plugin@1.19.3 ccusage@20.0.24'
[ "$(cat .tools/hosts/.installed 2>/dev/null)" = "$packages" ] && exit 0
[ -x .tools/node/bin/node ] || sh scripts/install-node.sh
mkdir -p .tools/hosts
# shellcheck disable=SC2086
PATH="$PWD/.tools/node/bin:$PATH" npm install --prefix .tools/hosts --silent --no-audit --no-fund --no-package-lock $packages
echo "$packages" >.tools/hosts/.installed
