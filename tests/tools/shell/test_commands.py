import asyncio
import contextlib
import fcntl
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import eventually
from tierdown.tools.output import MAX_BYTES
from tierdown.tools.shell import commands

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")

SLEEPER = "sh -c 'trap \"\" TERM HUP INT; echo $$ >> pids; exec sleep 60'"
DETACHED = f"setsid {SLEEPER}" if sys.platform == "linux" else SLEEPER
# Four processes that each try another way to outlive the command.
STUBBORN = (
    f": > pids; {SLEEPER} & nohup {SLEEPER} >/dev/null 2>&1 & ({DETACHED} &); (set -m; env -i {SLEEPER} &); "
    "until [ $(wc -l < pids) -eq 4 ]; do sleep 0.01; done; touch ready"
)

OWNER = """
import asyncio, fcntl, os, sys, time
from pathlib import Path
from tierdown.base.confinement import Confinement
from tierdown.tools.shell.shell import Shell

async def main():
    lock = os.open("lock", os.O_CREAT | os.O_RDWR)
    fcntl.flock(lock, fcntl.LOCK_EX)
    confinement = Confinement("off", Path.cwd(), Path.home())
    async with Shell(Path.cwd(), confinement, env=os.environ, redact=str, hold=[lock]) as shell:
        await shell.run("echo $PPID > keeper; sleep 60 & echo $! > earlier", 60)
        if sys.argv[2] == "forked" and not os.fork():
            os.close(lock)
            sys.stdin.read()
            os._exit(0)
        await shell.run(sys.argv[1], 60)

asyncio.run(main())
"""


def processes(*files):
    return [int(pid) for file in files for pid in Path(file).read_text().split()]


def alive(pids):
    living = []
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            living += [pid] if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE else []
    return living


def lock_is_free():
    with open("lock") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


async def ready():
    await asyncio.to_thread(eventually, Path("ready").exists)


async def test_output_and_status(tools, workspace):
    assert await tools.shell("pwd -P; echo err >&2; exit 3") == (3, f"{workspace.resolve()}\nerr\n", False, (), None)
    assert await tools.error("bash", command="echo no; false") == "no\n\n[Exit code 1.]"
    assert (await tools.shell("kill 0")).exit_code == 128 + signal.SIGTERM
    assert await tools.ok("bash", command="yes | head -1; printf '\\377'") == "y\n\ufffd"


async def test_a_check_runs_without_bash_and_with_exactly_the_environment(make_tools, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "private")
    tools = make_tools(granted=[], env={"PATH": os.environ["PATH"], "GIVEN": "1"})
    names = {line.split("=")[0] for line in (await tools.shell("env")).output.splitlines()}
    assert names - {"PWD", "SHLVL", "_"} == {"PATH", "GIVEN"}
    await tools.shell("echo $PPID > keeper; sleep 60 &")
    assert "SOME_API_KEY" not in psutil.Process(*processes("keeper")).environ()


async def test_no_input_no_terminal_and_no_inherited_files(make_tools):
    with open("lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        tools = make_tools(hold=[lock.fileno()])
        assert await tools.shell("cat") == (0, "", False, (), None)
        assert (await tools.shell(": < /dev/tty")).exit_code == 1
        await tools.shell(f": > pids; {SLEEPER} & until [ -s pids ]; do sleep 0.01; done")
        eventually(lambda: psutil.Process(*processes("pids")).num_fds() == 3, 10)
    assert not lock_is_free()
    await tools.aclose()
    assert lock_is_free()


async def test_a_command_that_cannot_start(make_tools, workspace):
    result = await make_tools(workspace / "gone").shell("true")
    assert (result.exit_code, result.timed_out) == (None, False)
    assert "could not start" in result.output
    assert "script" in await make_tools().error("bash", command=": " + "x" * 3_000_000)


async def test_long_output_keeps_both_ends(tools):
    for count in (15_000, 500_000):
        text = await tools.ok("bash", command=f"seq {count}")
        assert text.startswith("1\n2\n")
        assert text.endswith(f"\n{count}\n")
        assert "to a file" in text
        assert len(text) < MAX_BYTES + 200


async def test_the_ceiling_stops_endless_output(make_tools):
    tools = make_tools(command_timeout=0.2)
    text = await tools.error("bash", command="yes", timeout=1000)
    assert "Timed out after 0.2 seconds" in text
    assert len(text) < MAX_BYTES + 400
    result = await tools.shell("sleep 60")
    assert (result.exit_code, result.timed_out) == (None, True)


async def test_background_work_lives_until_closing(tools):
    await tools.ok("bash", command=STUBBORN)
    await tools.ok("bash", command="(until [ -e go ]; do sleep 0.01; done; seq 100000 && touch logged) &")
    Path("go").touch()
    eventually(Path("logged").exists)
    assert len(alive(processes("pids"))) == 4
    await tools.aclose()
    assert not alive(processes("pids"))


async def test_a_timeout_ends_that_commands_descendants_only(tools):
    await tools.ok("bash", command="sleep 60 & echo $! > earlier")
    seconds = 0.2
    while not Path("ready").exists():  # a loaded machine may need longer to get that far
        assert "Timed out" in await tools.error("bash", command=f"{STUBBORN}; sleep 60", timeout=seconds)
        seconds *= 2
    assert not alive(processes("pids"))
    assert alive(processes("earlier"))


async def test_cancelling_a_call_ends_its_command(tools):
    call = asyncio.create_task(tools.shell(f"{STUBBORN}; sleep 60"))
    await ready()
    call.cancel()
    await asyncio.to_thread(eventually, lambda: not alive(processes("pids")), 30)
    assert await tools.ok("bash", command="echo on") == "on\n"


async def test_closing_finishes_in_a_task_that_is_cancelled_again_and_again(tools):
    async def child():
        try:
            await tools.shell(f"{STUBBORN}; sleep 60")
        finally:
            await tools.aclose()

    task = asyncio.create_task(child())
    await ready()
    while task.cancel():
        await asyncio.sleep(0)
    assert task.cancelled()
    assert not alive(processes("pids"))


async def test_closing_under_running_calls(tools):
    calls = [asyncio.create_task(tools.shell(line)) for line in ("touch ready; sleep 60", "sleep 60")]
    await ready()
    await tools.aclose()
    assert [result.exit_code for result in await asyncio.gather(*calls)] == [None, None]


@pytest.mark.parametrize(
    ("send", "number", "kind"),
    [
        (os.killpg, signal.SIGINT, "plain"),
        (os.kill, signal.SIGTERM, "plain"),
        (os.kill, signal.SIGKILL, "plain"),
        (os.killpg, signal.SIGKILL, "plain"),
        (os.kill, signal.SIGKILL, "forked"),
    ],
)
def test_the_lock_is_free_only_when_a_dead_owners_commands_are_gone(send, number, kind):
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + OWNER
    command = [sys.executable, "-W", "ignore", "-c", script, f"{STUBBORN}; sleep 60", kind]
    with subprocess.Popen(command, start_new_session=True, stdin=subprocess.PIPE) as owner:
        eventually(Path("ready").exists)
        assert not lock_is_free()
        keeper = psutil.Process(*processes("keeper"))
        keeper.suspend()  # it cannot end its own command now, so the guardian must
        if sys.platform != "linux":
            keeper.resume()
        send(owner.pid, number)
        eventually(lock_is_free, 30)
        assert not alive(processes("pids", "earlier"))


@linux_only
async def test_killing_the_guardian_or_a_keeper_frees_nothing(tools):
    await tools.ok("bash", command=f"echo $PPID > keeper; {STUBBORN}")
    guardian = psutil.Process(*processes("keeper")).parent()
    guardian.kill()
    eventually(lambda: not alive([guardian.pid, *processes("pids")]), 30)
    assert "outcome is unknown" in await tools.error("bash", command=f"{STUBBORN}; kill -9 $PPID")
    await tools.aclose()
    assert not alive(processes("pids"))


async def test_the_fallback_for_systems_without_adoption(tools, monkeypatch):
    code = (
        f"import sys; sys.path.append({os.path.dirname(commands.__file__)!r}); import guardian; "
        "guardian.LINUX = False; guardian.main(int(sys.argv[1]), [])"
    )
    monkeypatch.setattr(commands, "GUARDIAN", (sys.executable, "-I", "-S", "-B", "-c", code))
    await tools.ok("bash", command=STUBBORN.replace(f"({DETACHED} &)", f"({SLEEPER} &)"))
    assert len(alive(processes("pids"))) == 4
    await tools.aclose()
    assert not alive(processes("pids"))
