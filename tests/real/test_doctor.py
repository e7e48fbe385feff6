"""What `doctor` says of the real hosts."""

import os
import shlex

import pytest

from tests.hosts.rig import write
from tests.in_process import command, command_json
from tests.real.opencode import OpenCode, OpenCode2
from tests.real.plays import InClaude, InCodex, InOpenCode, InOpenCode2, installed
from tests.real.test_claude_code import CLAUDE
from tests.real.test_codex import CODEX
from tests.real_pi import CLI as PI
from tests.sealed import Sealed, can_isolate
from tests.support import NODE
from tierdown.hosts.table import HOSTS

pytestmark = [pytest.mark.real, pytest.mark.skipif(not can_isolate(), reason="needs a network namespace")]


def said_of(area):
    return " ".join(each["message"] for each in command_json("doctor") if each["area"] == area)


@pytest.mark.parametrize(
    ("name", "argv", "release"),
    [
        ("claude", [CLAUDE], "Claude Code 2.1."),
        ("codex", [CODEX], "Codex 0.177."),
        ("opencode", [OpenCode.program], "OpenCode 1.19."),
        ("opencode", [OpenCode2.program], "OpenCode 2.2."),
        ("pi", [NODE, PI], "Pi 1."),
    ],
)
def test_each_release_is_known_and_is_named_by_a_tierdown_that_does_not_know_it(
    tmp_path, monkeypatch, name, argv, release
):
    with Sealed() as sealed:
        write(tmp_path / "bin" / name, f'#!/bin/sh\nexec {shlex.join(sealed.command(*argv))} "$@"\n').chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}/bin{os.pathsep}{sealed.env()['PATH']}")
        assert "does not know" not in said_of(name)
        monkeypatch.setitem(HOSTS, name, HOSTS[name]._replace(majors=(99,)))
        assert f"does not know {release}" in said_of(name)


def test_the_real_gits_version_is_held_to_the_oldest_that_works(monkeypatch):
    assert said_of("git") == ""
    monkeypatch.setattr("tierdown.analysis.doctor.OLDEST_GIT", "99.0")
    assert said_of("git").startswith("git is 2.")


@pytest.mark.parametrize("kind", [InClaude, InCodex, InOpenCode, InOpenCode2])
def test_it_reports_what_it_has_seen_and_that_the_other_budgets_leave_these_children_out(server, repo, kind):
    host = installed(kind, server)
    command("config", "set", "budget_launches", "1")
    assert "Seen to work" not in said_of(host.name)
    host.play(a=["Done."], b=["Done."])
    assert len(host.answers) == 2
    said = said_of(host.name)
    assert "launches 2, stepped down 2, followed to their end 2" in said
    assert "own children do not count towards budget_launches" in said
