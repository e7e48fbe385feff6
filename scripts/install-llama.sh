#!/bin/sh
# Puts llama.cpp and a very small chat model in .tools/llama, for tests/real/test_llama.py. What is there already is kept.
set -eu
cd "$(dirname "$0")/.."
folder="$PWD/.tools/llama"
mkdir -p "$folder"

if [ ! -e "$folder/env/.installed" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "install-llama: llama.cpp comes from conda-forge. Put micromamba on PATH and run this again." >&2
        exit 2
    fi
    rm -rf "$folder/env"
    micromamba create -q -y -p "$folder/env" -c conda-forge 'llama.cpp=9222=cpu*' >/dev/null
    touch "$folder/env/.installed"
fi

if [ ! -e "$folder/model.gguf" ]; then
    HF_HOME="$folder/download" .tools/uv/bin/uv run -q --python .tools/uv/bin/python --script scripts/smollm_to_gguf.py "$folder/model.part"
    mv "$folder/model.part" "$folder/model.gguf"
    rm -rf "$folder/download"
fi
