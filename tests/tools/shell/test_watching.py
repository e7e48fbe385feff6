"""A watched command is seen to reach a file or an address, by whichever call, and is otherwise left alone."""

import json
import os
import platform
import sys
from pathlib import Path

import pytest

from tests.guarded import confinement
from tests.serving import port_in, serving
from tierdown.base.confinement import Reach, Watch
from tierdown.tools.shell.guard import seatbelt_log
from tierdown.tools.shell.guard.bounds import Bounds
from tierdown.tools.shell.guard.seatbelt import Seatbelt
from tierdown.tools.shell.shell import Shell

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs seccomp")


@pytest.fixture
def theirs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("theirs").resolve()
    (folder / "file").write_text("#!/bin/sh\n")
    (folder / "file").chmod(0o755)
    (folder / "other").touch()
    return folder


@pytest.fixture
def watch(workspace, theirs):
    async def watch(command, seconds=30):
        watched = Watch((theirs / "file", theirs / "gone"), (theirs,))
        async with Shell(workspace, confinement(watch=watched), env=os.environ, redact=str) as shell:
            return await shell.run(command, seconds)

    return watch


def python(program):
    return f"{sys.executable} -ISc 'import ctypes, os, signal, socket, threading\n{program}'"


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("cat {}/file", "file"),
        ("{}/file", "file"),
        ("test -x {}/file", "file"),
        ("stat {}//./file", "file"),
        ("readlink {}/file", "file"),
        ("cd {}/gone", "gone"),
        ("cat {}/gone/deep/file", "gone"),
        ("ln -s {} link; cat link/gone", "gone"),
        ("ls {}", ""),
        ("(setsid cat {}/file &) | cat", "file"),
        (python('os.stat("file", dir_fd=os.open("{}", os.O_PATH))'), "file"),
        (python('threading.Thread(target=open, args=["{}/file"]).start()'), "file"),
    ],
)
@on_linux
async def test_each_way_to_a_path_is_seen(command, name, watch, theirs, backend):
    assert (await watch(command.format(theirs))).reach.paths == [str(theirs / name)]


async def test_what_is_beside_it_is_not(watch, theirs, backend):
    result = await watch(f"touch file gone; cd {theirs} && cat other; ls -d .; echo said; exit 3")
    assert (result.exit_code, result.output) == (3, ".\nsaid\n")
    assert (result.reach.paths, result.reach.addresses, result.reach.unseen) == ([], [], "")


async def test_a_connection_is_seen_and_goes_through(watch, theirs, backend):
    with serving(theirs / "file") as ask:
        result = await watch(ask)
    assert (result.output, result.reach.addresses) == ("#!/bin/sh\n", [("127.0.0.1", port_in(ask))])


@on_linux
async def test_a_call_with_a_bad_address_fails_as_it_would(watch, backend):
    calls = "c = ctypes.CDLL(None); print(c.access(0, 0), c.access(ctypes.c_long(-1), 0), c.connect(0, 8, 0))"
    result = await watch(python(calls))
    assert (result.output, result.reach.unseen) == ("-1 -1 -1\n", "")


@on_linux
async def test_a_call_that_a_signal_cuts_short_is_known(watch, backend):
    storm = """signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 1e-5, 3e-5)
while True:
    os.stat("/")"""
    result = await watch(python(storm))
    assert ("InterruptedError" in result.output, result.reach.is_disturbed) == (True, True)
    assert not (await watch("cat /dev/null")).reach.is_disturbed


@on_linux
async def test_a_ring_that_would_bypass_the_watcher_is_refused(watch, backend):
    result = await watch(
        python("c = ctypes.CDLL(None, use_errno=True); c.syscall(425, 1, 0); print(ctypes.get_errno())")
    )
    assert (result.output, result.reach.is_disturbed) == ("38\n", True)


@pytest.mark.skipif(sys.platform != "linux" or platform.machine() != "x86_64", reason="makes a 32-bit call of x86")
async def test_a_call_of_another_processor_is_not_passed_over(watch, backend):
    ask_for_the_process_id = r"""import mmap
page = mmap.mmap(-1, 4096, prot=7)
page.write(bytes.fromhex("b814000000cd80c3"))
print(ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))() == os.getpid())"""
    result = await watch(python(ask_for_the_process_id))
    if result.output != "True\n":
        pytest.skip("this kernel runs no 32-bit programs")
    assert "another kind of processor" in result.reach.unseen


@on_linux
async def test_a_command_that_outlasts_its_time_is_ended_with_all_that_it_started(watch, theirs, backend):
    result = await watch(f"cat {theirs}/file; sleep 60 & echo $! > pid; wait", seconds=1)
    assert (result.timed_out, result.reach.paths) == (True, [str(theirs / "file")])
    assert not Path("/proc", Path("pid").read_text().strip()).exists()


# No Mac runs this suite. These show the rules, and how lines of the log's known form are read.


@pytest.fixture
def bounds(tmp_path):
    watched = Watch((Path("/u/a"), Path("/u/src/new")), (Path("/u/src"),))
    return Bounds({Path("/u/.env"): "none"}, Path("/u/worktree"), tmp_path, watch=watched)


@pytest.fixture
def log_shows(bounds, tmp_path, monkeypatch):
    def log_shows(*lines, status=0):
        mark = seatbelt_log._mark(bounds)
        events = [{"eventMessage": line.format(mark=mark, last=tmp_path / ".watched")} for line in lines]
        (tmp_path / "events").write_text(json.dumps([*events, {"eventType": "timesyncEvent"}]))
        (tmp_path / "log").write_text(f"#!/bin/sh\ncat {tmp_path}/events; exit {status}")
        (tmp_path / "log").chmod(0o755)
        monkeypatch.setattr(seatbelt_log, "PROGRAM", str(tmp_path / "log"))

    return log_shows


def test_seatbelts_reports_open_nothing_that_is_closed(bounds):
    _, _, profile, *parameters = Seatbelt().wrapper(bounds._replace(network=False))
    for name, _, path in (each.partition("=") for each in parameters[1::2]):
        profile = profile.replace(f'(param "{name}")', path)
    assert "allow network" not in profile
    inside = "(require-any (subpath /u)) (require-not (subpath /u/worktree)) (require-not (subpath /u/.env))"
    assert f"(require-all {inside}) (with report)" in profile
    assert profile.count("(") == profile.count(")")


def test_the_log_of_macos_is_read(bounds, log_shows):
    log_shows(
        "Sandbox: grep(71) allow file-read-data /u/a\n{mark}",
        "Sandbox: grep(71) allow file-read-data /u/b\n{mark}",
        "Sandbox: bash(70) allow file-read-metadata /u/src\n{mark}",
        "2 duplicate reports for Sandbox: Web (GPU)(72) allow network-outbound remote:*:3000\n{mark} near",
        "Sandbox: curl(73) deny(1) network-outbound remote:*:8080\n{mark}",
        "Sandbox: curl(73) allow network-outbound\n{mark}",
        "Sandbox: docker(74) allow network-outbound /private/var/run/docker.sock\n{mark}",
        "Sandbox: cat(75) allow file-read-data {last}\n{mark}",
    )
    reach = seatbelt_log.reach(bounds, [], 0)
    assert reach == Reach(["/u/a"], [("", 8080), ("127.0.0.1", 3000)], ["/private/var/run/docker.sock"])


def test_a_log_that_is_not_known_to_be_whole_tells_nothing(bounds, log_shows, monkeypatch):
    monkeypatch.setattr(seatbelt_log, "_PATIENCE", 1)
    log_shows("Sandbox: grep(71) allow file-read-data /u/b\n{mark}")
    assert "does not show" in seatbelt_log.reach(bounds, [], 1000).unseen
    log_shows(status=77)
    assert "cannot be read" in seatbelt_log.reach(bounds, [], 1000).unseen
    assert seatbelt_log.reach(bounds, ["false"], 1000) == Reach(unseen="Seatbelt cannot watch it", is_disturbed=True)
