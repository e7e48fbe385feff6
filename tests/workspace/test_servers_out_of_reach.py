"""Work that is never merged is verified only if its check also passes with the user's servers out of reach."""

import importlib
import os
import shutil
import sys

import pytest

import tierdown
from tests.checking.project import excusing
from tests.serving import listening_at_a_socket, port_in, serving
from tests.writers import once, put
from tierdown.workspace.folder import served
from tierdown.workspace.folder.served import _ENGINE_VARIABLES

pytestmark = pytest.mark.usefixtures("busy_repo")

OWN_SERVER = "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())"


@pytest.fixture
def old_kernel(monkeypatch):
    monkeypatch.setattr("tierdown.tools.shell.guard.landlock.abi_version", lambda: 3)


def outcome(run):
    return run.status, run.verified, "may ask a server" in str(run.warnings)


@pytest.mark.parametrize("landing", [{"hold": True}, {"branch": "work"}])
def test_a_check_that_asks_one_verifies_nothing(landing, ask_unnoticed, backend):
    assert outcome(once("$ echo bad > a", verify=f"{ask_unnoticed} | grep -v bad", **landing)) == (
        "completed",
        None,
        True,
    )
    assert once("$ echo x > new", verify="grep x new", **landing).verified


def test_nor_does_one_that_skips_a_test_without_it(ask_unnoticed):
    put(
        {"tap.sh": f"echo TAP version 13; echo 1..2; echo ok 1; {ask_unnoticed} >&2 && echo ok 2 || echo 'ok 2 # SKIP'"}
    )
    assert outcome(once("$ echo bad > a", verify="bash tap.sh", hold=True)) == ("completed", None, True)


@pytest.mark.parametrize(
    "script",
    [
        "! {} | grep bad",
        "echo TAP version 13; echo ok 1; if {{ {}; }} >/dev/null 2>&1; then echo ok 2; echo 1..2; else echo 1..1; fi",
    ],
)
def test_nor_does_one_that_complains_or_runs_fewer_tests_and_still_passes(script, ask_unnoticed, backend):
    put({"tap.sh": script.format(ask_unnoticed)})
    assert outcome(once("$ echo bad > a", verify="bash tap.sh", hold=True)) == ("completed", None, True)


@pytest.mark.parametrize(("name", "verified"), [("app.sock", None), (".s.PGSQL.5432", True)])
def test_a_unix_socket_counts_unless_it_is_a_databases(name, verified, backend):
    if backend == "Landlock" and importlib.import_module("landlockpy").abi_version() < 9:
        pytest.skip("this kernel's Landlock cannot close a socket")
    with listening_at_a_socket(name) as connect:
        assert once("$ echo x > a", verify=connect, hold=True).verified is verified
        assert once("$ echo x > a", verify="grep x a", hold=True).verified


def test_nor_does_one_in_the_strict_sandbox_with_the_network_on(ask_unnoticed, bubblewrap):
    settings = {"sandbox": True, "sandbox_network": True}
    run = once("$ echo bad > a", verify=f"{ask_unnoticed} | grep -v bad", hold=True, settings=settings)
    assert outcome(run) == ("completed", None, True)


@pytest.mark.parametrize(("program", "variable"), _ENGINE_VARIABLES.items())
def test_nor_does_one_that_goes_into_a_container(program, variable, tmp_path, monkeypatch):
    put({tmp_path / "bin" / program: f'#!/bin/sh\ntest -z "${variable}"'})
    (tmp_path / "bin" / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(served, "_ENGINE_VARIABLES", _ENGINE_VARIABLES)
    assert outcome(once("$ echo x > a", verify=f"{program} exec web true", hold=True)) == ("completed", None, True)
    assert once("$ echo x > a", verify="grep x a", hold=True).verified


def test_a_check_may_start_a_server_of_its_own(ask_unnoticed, backend):
    assert once("$ echo x > a", verify=f'{sys.executable} -c "{OWN_SERVER}"', hold=True).verified


def test_a_check_may_use_a_database(ask_unnoticed, backend, tmp_path, monkeypatch):
    with serving("site/a", tmp_path) as query:
        monkeypatch.setitem(served._HARMLESS_PORTS, port_in(query), "a database")
        assert once("$ echo x > a", verify=query, hold=True).verified
        put({"Vagrantfile": ""})  # whose machine may have any address
        assert outcome(once("$ echo x > a", verify=query, hold=True)) == ("completed", None, True)


def test_a_check_that_trips_over_what_it_has_made_still_verifies(ask_unnoticed):
    assert once("$ echo x > a", verify="mkdir out && grep x a", hold=True).verified


@pytest.mark.parametrize(
    ("step", "is_doubted"),
    [("echo case $RANDOM$RANDOM", False), ("echo case $RANDOM$RANDOM; {}", True), ("{{ {}; }} 2>/dev/null", True)],
)
def test_an_old_failure_is_in_doubt_only_if_it_is_the_servers(step, is_doubted, ask_unnoticed, backend, scripted):
    scripted.script(excusing)
    put({"tap.sh": f"echo TAP version 13; echo 1..1; echo not ok 1 - old; {step.format(ask_unnoticed)}; false"})
    run = once("$ echo bad > a", settings={"verify": "bash tap.sh"})
    assert (run.status, "may ask a server" in str(run.error)) == ("failed" if is_doubted else "completed", is_doubted)


def test_the_check_runs_twice_only_beside_a_server(tmp_path):
    def runs():
        put({tmp_path / "runs": ""})
        assert once("$ echo x > a", verify=f"echo >> {tmp_path}/runs", hold=True).verified
        return len((tmp_path / "runs").read_text())

    assert runs() == 1
    with serving("a"):
        assert runs() == 2


def test_on_an_old_kernel_bubblewrap_turns_the_network_off(ask_unnoticed, bubblewrap, old_kernel):
    assert outcome(once("$ echo bad > a", verify=f"{ask_unnoticed} | grep -v bad", hold=True)) == (
        "completed",
        None,
        True,
    )
    assert once("$ echo x > a", verify="grep x a", hold=True).verified


def test_on_an_old_kernel_landlock_cannot_tell_and_a_failure_still_climbs(ask_unnoticed, landlock, old_kernel):
    run = tierdown.run("$ echo bad > a\n$$ echo good > a", verify="grep good a", hold=True)
    assert (run.status, run.verified, len(run.attempts)) == ("completed", None, 2)
    assert "Linux 6.7" in str(run.warnings)


def test_an_old_failure_that_cannot_be_looked_into_is_in_doubt(ask_unnoticed, landlock, old_kernel, scripted):
    scripted.script(excusing)
    run = once("$ echo bad > a", settings={"verify": f"{ask_unnoticed} | grep -x a || ! echo wrong"})
    assert (run.status, "could not be tried" in str(run.error)) == ("failed", True)


@pytest.mark.parametrize("program", ["lsof", "netstat"])
def test_where_there_is_no_proc_either_program_finds_the_port(program, ask_unnoticed, tmp_path, monkeypatch):
    (tmp_path / program).symlink_to(shutil.which(program) or pytest.skip(f"needs {program}"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert port_in(ask_unnoticed) in served._ports_from_programs(tmp_path / "worktree")
    assert (port_in(ask_unnoticed) in served._ports_from_programs(tmp_path)) == (program == "netstat")


def test_the_netstat_of_macos_is_read(monkeypatch):
    listing = (
        "tcp4       0      0  127.0.0.1.3000         *.*                    LISTEN     \n"
        "tcp46      0      0  *.80                   *.*                    LISTEN     \n"
        "tcp6       0      0  ::1.5173               *.*                    LISTEN     \n"
        "tcp4       0      0  127.0.0.1.50123        127.0.0.1.3000         ESTABLISHED\n"
        "b1c2d3e4f5a60718 stream      0      0 a1b2c3d4e5f60718        0        0        0 /srv/my app/web.sock\n"
    )
    monkeypatch.setattr(served, "printed_by", lambda *command: listing)
    monkeypatch.setattr(served, "lsof", lambda *options: "")
    assert served._ports_from_programs(None) == {80, 3000, 5173}
    assert list(map(str, served._sockets_from_netstat(None))) == ["/srv/my app/web.sock"]
