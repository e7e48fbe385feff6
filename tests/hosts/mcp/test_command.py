"""The server as a process. Each start costs seconds of imports, so each test covers much."""

import json
import signal
import subprocess
import sys

import psutil
import pytest

from tests.hosts.mcp.client import OPUS, over_stdio
from tests.support import TIERDOWN, cli, eventually
from tierdown import Runs
from tierdown.testing import call

# A library that prints while it is imported, while a call is served, and at exit.
NOISY = """
import atexit, os, sys
from tierdown.__main__ import main
sys.addaudithook(
    lambda event, args: event == "import" and args[0] in ("mcp", "pydantic_ai")
    and (print("noise"), os.write(1, b"raw noise\\n"))
)
atexit.register(print, "noise")
sys.exit(main(["mcp", "--allow-write"]))
"""


async def test_the_official_client_drives_the_process(server, tmp_path):
    (tmp_path / "notes.txt").write_text("three retries")
    server.script(call("read", path="notes.txt"), "Three.")
    seen = []

    async def progress(count, total, message):
        seen.append(message)

    async with over_stdio("--workspace", str(tmp_path)) as subagent:
        assert [tool.name for tool in (await subagent.client.list_tools()).tools] == ["subagent"]
        run = await subagent.ok(task="How many?", progress=progress, **OPUS)
    assert run["message"].endswith("Three.") and "claude-sonnet-5-5" in seen[0]
    assert "three retries" in server.requests[1].tool_results[0]


@pytest.mark.parametrize("ending", ["hang up", "signal"])
def test_no_child_outlives_the_server_and_stdout_is_protocol_alone(server, workspace, ending):
    server.script(call("bash", command="echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 600"))
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "subagent", "arguments": {"task": "Sleep.", **OPUS}}},
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", NOISY], text=True, **pipes) as process:
        try:
            print("not JSON", file=process.stdin)
            for message in messages:
                print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)
            eventually((workspace / "pid").exists)
            command = psutil.Process(int((workspace / "pid").read_text()))
            process.stdin.close() if ending == "hang up" else process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0
        finally:
            process.kill()
        lines, errors = process.stdout.readlines(), process.stderr.read()
    assert lines and all(json.loads(line)["jsonrpc"] == "2.0" for line in lines)
    assert "raw noise" in errors and "Traceback" not in errors
    assert [run.status for run in Runs().latest()] == ["cancelled"]
    assert not command.is_running() or command.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("flags", [("--wait", "nan"), ("--workspace", "nowhere")])
def test_a_bad_flag_is_refused_at_once(flags):
    done = cli("mcp", *flags, stdin=subprocess.DEVNULL)
    assert (done.returncode, done.stdout) == (2, "") and flags[0] in done.stderr


def test_a_client_that_closes_its_pipes_gets_no_traceback():
    pipe = subprocess.PIPE
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    with subprocess.Popen([*TIERDOWN, "mcp"], stdin=pipe, stdout=pipe, stderr=pipe) as process:
        process.stdout.close()
        process.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}).encode())
        process.stdin.write(b"\n")
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
