"""Installs each peer, at the versions pinned under peers/, into an environment of its own."""

import functools
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from tests.support import NODE, ROOT, TOOLS

PYTHON_PEERS = ("deepagents", "subagents-pydantic-ai", "pydantic-ai-harness")
_PINS = Path(__file__).parent / "peers"
_UV = TOOLS / "uv/bin/uv"
PI_PEERS: dict[str, str] = json.loads((_PINS / "pi.json").read_text())


@functools.cache
def python_of(peer: str) -> Path:
    """Its environment is made from the interpreter that runs tierdown."""
    folder, pins = TOOLS / "bench" / peer, _PINS / f"{peer}.txt"
    python = folder / "bin/python"

    def install() -> None:
        subprocess.run([_UV, "venv", "-q", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run([_UV, "pip", "sync", "-q", "--compile-bytecode", "--python", python, pins], check=True)

    _once(folder, sys.version + pins.read_text(), install)
    return python


def python_at(commit: str) -> Path:
    """The Python of tierdown as it was at `commit`, installed as `make` did then."""
    name = subprocess.check_output(["git", "-C", ROOT, "rev-parse", "--verify", f"{commit}^{{commit}}"], text=True)
    folder = TOOLS / "bench" / name.strip()
    python = folder / ".venv/bin/python"

    def install() -> None:
        subprocess.run([_UV, "venv", "-q", "--clear", "--python", sys.executable, folder / ".venv"], check=True)
        files = subprocess.check_output(["git", "-C", ROOT, "archive", folder.name])
        subprocess.run(["tar", "-x"], input=files, cwd=folder, check=True)
        wanted = ("--compile-bytecode", "--python", python, "-r", "requirements-dev.txt", "-e", ".")
        subprocess.run([_UV, "pip", "install", "-q", *wanted], cwd=folder, check=True)
        subprocess.run([python, "-m", "compileall", "-q", "src"], cwd=folder, check=True)

    _once(folder, sys.version, install)
    return python


@functools.cache
def package_of(peer: str) -> Path:
    folder, wanted = TOOLS / "bench" / peer.lstrip("@").replace("/", "-"), f"{peer}@{PI_PEERS[peer]}"

    def install() -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "package.json").write_text("{}")
        # Pi supplies its own packages to an extension, so a second copy of them is not installed.
        flags = ("--silent", "--ignore-scripts", "--no-audit", "--no-fund", "--legacy-peer-deps")
        env = {**os.environ, "PATH": f"{NODE.parent}{os.pathsep}{os.environ['PATH']}"}
        subprocess.run(["npm", "install", *flags, wanted], cwd=folder, env=env, check=True)

    _once(folder, wanted, install)
    return folder / "node_modules" / peer


def versions() -> dict[str, str]:
    python = {p: re.findall(rf"^{p}==(\S+)", (_PINS / f"{p}.txt").read_text(), re.M)[0] for p in PYTHON_PEERS}
    return python | PI_PEERS


def _once(folder: Path, wanted: str, install: Callable[[], None]) -> None:
    stamp = folder / ".installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"installing {folder.name}", file=sys.stderr)
        install()
        stamp.write_text(wanted)
