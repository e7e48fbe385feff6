"""A wheel and a git URL each install outside the checkout, and the demo runs from there.

Tests reach no registry, so the build backend and the dependencies are those of the development environment.
"""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support import ROOT, TOOLS

UV = [TOOLS / "uv/bin/uv", "--offline", "--no-config", "--no-cache"]
IGNORED = shutil.ignore_patterns("__pycache__", "node_modules")


def output(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    output(*UV, "build", "--wheel", "--no-build-isolation", "--python", sys.executable, "--out-dir", folder, ROOT)
    [built] = folder.glob("*.whl")
    return built


def git_url(folder):
    """A repository of the working tree, so that uncommitted work is tested too."""
    shutil.copytree(ROOT / "src", folder / "src", ignore=IGNORED)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    output("git", "init", "-q", cwd=folder)
    output("git", "add", ".", cwd=folder)
    output("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "All", cwd=folder)
    return f"git+{folder.as_uri()}"


def files_of(package):
    return {path.relative_to(package) for path in package.rglob("*") if path.is_file() and not IGNORED("", path.parts)}


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_demo_runs(source, tmp_path):
    environment = tmp_path / "environment"
    output(*UV, "venv", "--python", sys.executable, environment)
    [packages] = environment.glob("lib/python*/site-packages")
    # A folder named in a .pth file has its own .pth files ignored, so the checkout's editable install is not seen.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    install = ["pip", "install", "--no-deps", "--no-build-isolation", "--python", environment]
    output(*UV, *install, source(tmp_path / "source"))

    installed = Path(output(environment / "bin/python", "-c", "import tierdown; print(tierdown.__file__)")).parent
    assert installed.samefile(packages / "tierdown")
    assert files_of(installed) == files_of(ROOT / "src/tierdown")

    run = json.loads(output(environment / "bin/tierdown", "demo", "--json"))
    decision = run["decision"]
    assert (run["status"], decision["model"], decision["thinking"]) == (
        "completed",
        "anthropic/claude-haiku-5-5",
        "medium",
    )
    assert "attempts = 4" in run["text"]
    assert 0 < run["cost"] < run["cost_at_parent"]
