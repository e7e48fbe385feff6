#!/bin/sh
# Installs Jest, Vitest, tape, and Go and Rust where the machine lacks them, under .tools/runners.
set -eu
cd "$(dirname "$0")/.."
folder="$PWD/.tools/runners"
mkdir -p "$folder"

if ! cmp -s scripts/runners/package.json "$folder/.installed"; then
    cp scripts/runners/package.json "$folder/"
    (PATH="$PWD/.tools/node/bin:$PATH" && cd "$folder" && npm install --loglevel=error --ignore-scripts --no-audit --no-fund)
    cp scripts/runners/package.json "$folder/.installed"
fi

for pair in go:go-nocgo cargo:rust; do
    program=${pair%:*}
    if command -v "$program" >/dev/null || [ -e "$folder/$program/bin/$program" ]; then
        continue
    elif command -v micromamba >/dev/null; then
        micromamba create -q -y -p "$folder/$program" -c conda-forge "${pair#*:}"
    else
        echo "Some tests will be skipped. Install micromamba, or $program." >&2
    fi
done
