"""A home in which fdeded2 has installed every host, after an upgrade of tierdown in the same Python."""

import io
import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.hosts.rig import logged, write
from tests.in_process import command, command_json
from tests.real.plays import BAD, CHECK, GOOD, InClaude, InCodex, InOpenCode, InOpenCode2, InPi
from tests.sealed import can_isolate

pytestmark = [pytest.mark.real, pytest.mark.skipif(not can_isolate(), reason="needs a network namespace")]

HOSTS = ("claude", "codex", "opencode", "pi")


@pytest.fixture(scope="module")
def old_source(tmp_path_factory):
    """The folder that makes this Python run fdeded2, where it is on PYTHONPATH."""
    archived = subprocess.run(["git", "archive", "fdeded2", "src"], cwd=Path(__file__).parents[2], capture_output=True)
    if archived.returncode:
        pytest.skip("needs the repository's history")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archived.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return folder / "src"


@pytest.fixture
def install_the_old(old_source, repo, home):
    def install():
        for words in (["trust", "--yes"], *(["install", name] for name in HOSTS)):
            subprocess.run(["env", f"PYTHONPATH={old_source}", sys.executable, "-m", "tierdown", *words], check=True)

    write(home / "config.toml", f"verify = {CHECK!r}\n")
    yield install
    assert [line.note for line in logged() if line.outcome == "fault"] == []


def warnings_about(host):
    return [each["fix"] for each in command_json("doctor") if (each["area"], each["level"]) == (host.name, "warning")]


def delegate(host, name):
    host.launched = 0
    host.play(**{name: [f"$ echo good > {name}.txt", "THE-ANSWER"]})
    assert "THE-ANSWER" in host.told
    return host.answers[name]


@pytest.mark.parametrize("kind", [InClaude, InCodex, InOpenCode, InOpenCode2, InPi])
def test_the_host_works_before_and_after_install_is_run_again(server, install_the_old, kind):
    host = kind(server)
    install_the_old()
    assert f"Run: tierdown install {host.name}" in warnings_about(host)
    [(model, _)] = delegate(host, "before")
    assert model == host.plan[-1 if kind is InOpenCode2 else 0][0]  # which cannot load the old plugin
    for name in HOSTS:
        command("install", name)
    assert delegate(host, "after") == [host.plan[0]]
    newest = command_json("ls")[0]
    assert (newest["verified"], newest["files_changed"]) == (True, ["after.txt"])
    assert [fix for fix in warnings_about(host) if "tierdown" in fix] == []
    for name in HOSTS:
        command("uninstall", name)
    for file in ("~/.claude/settings.json", "~/.codex/hooks.json"):
        assert "hooks" not in json.loads(Path(file).expanduser().read_text())
    assert [
        path for folder in (".claude", ".config", ".pi") for path in Path.home().glob(f"{folder}/**/tierdown*")
    ] == []


def test_a_child_that_the_old_hooks_followed_is_a_run_with_its_cost(server, install_the_old, old_source):
    claude = InClaude(server)
    install_the_old()
    claude.env = claude.env | {"PYTHONPATH": old_source}
    claude.play(a=[BAD, "Done.", GOOD, "Done."])
    [run] = command_json("ls")
    assert (run["verified"], [attempt["failure"] for attempt in run["attempts"]]) == (True, ["check_failed", None])
    assert run["cost"] == pytest.approx(command_json("usage")[0]["children"]["cost"])
