"""Work that is never merged is verified only if its check was seen to ask no server of the user's."""

import os
import shutil
import socket
import subprocess
import sys

import pytest

import tierdown
from tests.checking.project import excusing
from tests.serving import listening_at_a_socket, port_in, serving
from tests.writers import once, put
from tierdown.base.confinement import Reach
from tierdown.tools.shell import commands
from tierdown.workspace.folder import listeners, served

pytestmark = pytest.mark.usefixtures("busy_repo")

OWN_SERVER = "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())"
HAVE_A_LISTENER = "from tierdown.tools.shell import seccomp; seccomp.hold([])"
OWN_SOCKET = """
import os, socket
os.chdir(os.environ["TMPDIR"])
server = socket.socket(socket.AF_UNIX)
server.bind("own.sock")
server.listen()
socket.socket(socket.AF_UNIX).connect("own.sock")
"""


@pytest.fixture
def no_watching(monkeypatch):
    """The guardian starts with a seccomp listener above it, as under WSL's mirrored network, so it can have none."""
    start = f"{HAVE_A_LISTENER}; import runpy; runpy.run_path({commands.GUARDIAN[-1]!r}, run_name='__main__')"
    monkeypatch.setattr(commands, "GUARDIAN", (sys.executable, "-c", start))


def outcome(run):
    return run.status, run.verified, "asks a server at" in str(run.warnings)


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
        "! {{ {}; }} 2>/dev/null | grep bad",
        "echo TAP version 13; echo ok 1; if {{ {}; }} >/dev/null 2>&1; then echo ok 2; echo 1..2; else echo 1..1; fi",
    ],
)
def test_nor_does_one_that_would_pass_without_it(script, ask_unnoticed, backend):
    put({"tap.sh": script.format(ask_unnoticed)})
    assert outcome(once("$ echo bad > a", verify="bash tap.sh", hold=True)) == ("completed", None, True)


@pytest.mark.parametrize(("name", "verified"), [("app.sock", None), (".s.PGSQL.5432", True)])
def test_a_unix_socket_counts_unless_it_is_a_databases(name, verified, backend):
    with listening_at_a_socket(name) as connect:
        assert once("$ echo x > a", verify=connect, hold=True).verified is verified
        assert once("$ echo x > a", verify="grep x a", hold=True).verified


def test_nor_does_one_in_the_strict_sandbox_with_the_network_on(ask_unnoticed, bubblewrap):
    settings = {"sandbox": True, "sandbox_network": True}
    run = once("$ echo bad > a", verify=f"{ask_unnoticed} | grep -v bad", hold=True, settings=settings)
    assert outcome(run) == ("completed", None, True)


def test_so_does_one_with_no_file(backend):
    name = f"app-{os.getpid()}"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(f"\0{name}")
        server.listen()
        check = f"""{sys.executable} -c 'import socket; socket.socket(socket.AF_UNIX).connect("\\0{name}")'"""
        assert f"asks a server at @{name}" in str(once("$ echo x > a", verify=check, hold=True).warnings)


def test_so_does_one_that_is_in_no_list_as_dockers_is_inside_a_container(monkeypatch):
    monkeypatch.setattr(listeners, "names_by_socket", dict)
    with listening_at_a_socket("docker.sock") as connect:
        assert outcome(once("$ echo x > a", verify=connect, hold=True)) == ("completed", None, True)


@pytest.mark.parametrize(
    ("host", "port", "counts"),
    [
        ("172.31.77.2", 8000, True),  # a container's own address
        ("::ffff:192.168.56.10", 80, True),
        ("fd77::2", 8000, True),
        ("172.31.77.2", 5432, False),
        ("93.184.216.34", 8000, False),
        ("fe80::77", 80, False),
        ("", 8000, True),  # all that macOS tells
        ("", 443, False),
    ],
)
def test_another_machine_counts_if_it_is_in_a_private_network(host, port, counts):
    assert bool(served.Servers([], None).among(Reach(addresses=[(host, port)]))) == counts


@pytest.mark.parametrize("host", ["127.0.0.1", "127.8.8.8", "0.0.0.0", "::1", "::ffff:127.0.0.1"])
def test_a_server_counts_at_any_address_of_this_machine_even_if_it_starts_or_ends_meanwhile(host):
    before_it = served.Servers([], None)
    with serving("a") as ask:
        reach = Reach(addresses=[(host, port_in(ask))])
        beside_it = served.Servers([], None)
        assert before_it.among(reach)
    assert beside_it.among(reach)


def test_a_check_may_have_a_unix_socket_of_its_own(backend, tmp_path):
    put({"own.py": OWN_SOCKET})
    assert once("$ echo x > a", verify=f"{sys.executable} own.py", hold=True).verified


def test_gradle_is_told_to_use_no_daemon_that_is_not_watched(monkeypatch):
    monkeypatch.setenv("GRADLE_OPTS", "-Xmx1g")
    assert once("$ echo x > a", verify="env | grep '=-Xmx1g -Dorg.gradle.daemon=false'", hold=True).verified


def test_a_check_may_start_a_server_of_its_own(ask_unnoticed, backend):
    assert once("$ echo x > a", verify=f'{sys.executable} -c "{OWN_SERVER}"', hold=True).verified


def test_a_check_may_use_a_database(ask_unnoticed, backend, tmp_path, monkeypatch):
    with serving("site/a", tmp_path) as query:
        monkeypatch.setitem(served._DATABASE_PORTS, port_in(query), "a database")
        assert once("$ echo x > a", verify=query, hold=True).verified
        put({"Vagrantfile": ""})  # whose machine may have a worker
        assert outcome(once("$ echo x > a", verify=query, hold=True)) == ("completed", None, True)


@pytest.fixture(params=["/proc", "lsof"])
def either_listing(request, monkeypatch):
    if request.param == "lsof":
        if not shutil.which("lsof"):
            pytest.skip("needs lsof")
        monkeypatch.setattr(listeners, "_has_proc", lambda: False)


def test_a_worker_that_runs_the_users_files_verifies_nothing_through_a_broker(either_listing, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as broker:
        port = broker.getsockname()[1]
        monkeypatch.setitem(served._DATABASE_PORTS, port, "a broker")
        check = f": < /dev/tcp/127.0.0.1/{port}"
        with subprocess.Popen(["bash", "-c", f"cat < /dev/tcp/127.0.0.1/{port}"]), broker.accept()[0]:
            assert outcome(once("$ echo x > a", verify=check, hold=True)) == ("completed", None, True)
            assert once("$ echo x > a", verify="grep x a", hold=True).verified
        assert once("$ echo x > a", verify=check, hold=True).verified


@pytest.mark.parametrize("host", ["93.184.216.34", ""])
def test_the_internet_counts_only_beside_a_server_in_the_users_folder(host, either_listing, workspace):
    reach = Reach(addresses=[(host, 443)])
    assert not served.Servers([workspace], None).among(reach)
    put({"worktree/a": ""})
    with serving("a", "worktree"):
        assert served.Servers([workspace], None).among(reach)
        assert not served.Servers([workspace], workspace / "worktree").among(reach)


def test_beside_such_a_server_a_databases_socket_counts_unless_the_check_has_made_it():
    put({"own.py": OWN_SOCKET.replace("own.sock", "redis.sock")})
    with serving("a"), listening_at_a_socket("redis.sock") as connect:
        assert outcome(once("$ echo x > a", verify=connect, hold=True)) == ("completed", None, True)
        assert once("$ echo x > a", verify=f"{sys.executable} own.py", hold=True).verified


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
    assert (run.status, "asks a server at" in str(run.error)) == ("failed" if is_doubted else "completed", is_doubted)


def test_the_check_runs_once_beside_a_server(ask_unnoticed, backend, tmp_path):
    put({tmp_path / "out/runs": ""})
    settings = {"sandbox_allow": [str(tmp_path / "out")]}
    assert once("$ echo x > a", verify=f"echo >> {tmp_path}/out/runs", hold=True, settings=settings).verified
    assert (tmp_path / "out/runs").read_text() == "\n"


def test_where_nothing_can_be_watched_only_a_merge_verifies_and_a_failure_still_climbs(backend, no_watching):
    run = tierdown.run("$ echo bad > a\n$$ echo good > a", verify="grep good a", hold=True)
    assert (run.status, run.verified, len(run.attempts)) == ("completed", None, 2)
    assert "cannot be watched here (seccomp: Device or resource busy)" in str(run.warnings)
    assert once("$ echo good > a", verify="grep good a", isolate=True).verified


def test_an_old_failure_that_cannot_be_watched_is_in_doubt(ask_unnoticed, backend, no_watching, scripted):
    scripted.script(excusing)
    run = once("$ echo bad > a", settings={"verify": f"{ask_unnoticed} | grep -x a || ! echo wrong"})
    assert (run.status, "cannot be watched here" in str(run.error)) == ("failed", True)


def test_a_check_that_fails_only_while_it_is_watched_is_not_the_childs_fault(backend):
    put({"own.py": HAVE_A_LISTENER})
    run = once("$ echo x > a", verify=f"{sys.executable} -B own.py", hold=True)
    assert (run.status, run.verified, "otherwise while it is watched" in str(run.warnings)) == ("completed", None, True)
    assert once("$ echo x > a", verify=f"{sys.executable} -B own.py", isolate=True).verified


@pytest.mark.parametrize("program", ["lsof", "netstat"])
def test_where_there_is_no_proc_either_program_finds_the_port(program, ask_unnoticed, tmp_path, monkeypatch):
    (tmp_path / program).symlink_to(shutil.which(program) or pytest.skip(f"needs {program}"))
    monkeypatch.setenv("PATH", str(tmp_path))
    port = port_in(ask_unnoticed)
    assert [port in ports for ports in listeners._from_programs(tmp_path / "worktree")] == [True, False]
    assert [port in ports for ports in listeners._from_programs(tmp_path)] == [True, program == "lsof"]


def test_the_netstat_of_macos_is_read(monkeypatch):
    listing = (
        "tcp4       0      0  127.0.0.1.3000         *.*                    LISTEN     \n"
        "tcp46      0      0  *.80                   *.*                    LISTEN     \n"
        "tcp6       0      0  ::1.5173               *.*                    LISTEN     \n"
        "tcp4       0      0  127.0.0.1.50123        127.0.0.1.3000         ESTABLISHED\n"
    )
    monkeypatch.setattr(listeners, "printed_by", lambda *command: listing)
    monkeypatch.setattr(listeners, "lsof", lambda *options: "")
    assert listeners._from_programs(None) == ({80, 3000, 5173}, set())
