"""run, batch, route, matrix and the commands that read the ledger."""

import json
import os
import pty
import select
import signal
import subprocess
import threading

import pytest
from rich.cells import cell_len

from tests.support import TIERDOWN, cli
from tierdown import Runtime
from tierdown.__main__ import main
from tierdown.cli.table import COMMANDS
from tierdown.testing import Reply, call, error

OPUS = ("--parent", "anthropic/claude-opus-5-5", "--parent-thinking", "high")


@pytest.fixture
def command(capsys):
    def command(*args, status=0):
        assert main([*map(str, args)]) == status
        out, err = capsys.readouterr()
        return ([json.loads(line) for line in out.splitlines()] if "--json" in args else out), err

    return command


def test_the_main_job(scripted, workspace, command):
    (workspace / "net.py").write_text("RETRIES = 5\n")
    scripted.script(call("grep", pattern="RETRIES"))
    scripted.script(lambda request: f"Found {request.tool_results[0]}")
    out, err = command("run", "Where are retries configured?", "--agent", "explore", *OPUS)
    assert [(request.model, request.effort) for request in scripted.requests] == [("claude-haiku-5-5", "medium")] * 2
    assert out.startswith("Found net.py:1:") and "RETRIES = 5" in out
    note, outcome, checked, bill = err.splitlines()
    assert checked == "Not checked."
    assert note.startswith("explore runs on anthropic/claude-haiku-5-5") and "2.5%" in note
    assert outcome.endswith(": completed.") and bill.startswith("Cost $0.000") and "against the parent" in bill


def test_the_json_contract_and_exit_statuses(scripted, command):
    scripted.script("fine", error(400))
    (run,), err = command("run", "task", "--json")
    assert err == "" and "line" not in run
    assert run.keys() >= {"id", "status", "text", "error", "decision", "usage", "cost", "cost_at_parent", "attempts"}
    assert list(run["usage"]) == ["input", "output", "cache_read", "cache_write"]
    assert run["attempts"][0].keys() >= {"decision", "status", "cost"}
    assert run["decision"] == command("route", "--json")[0][0]
    (failed,), _ = command("run", "task", "--json", status=1)
    assert command("ls", "--json")[0] == [failed, run]
    assert command("wait", failed["id"], "--json", status=1)[0] == [failed]
    assert command("cancel", run["id"], "--json")[0] == [run]
    assert command("prune", "--older-than", "0", "--json")[0] == [{"removed": 2, "dry_run": False, "kept": []}]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (("run", "task", "--agent", "explor"), "Did you mean explore"),
        (("run", "task", "--max-time", "soon"), "--max-time"),
        (("run", "task", "--schema", "absent.json"), "absent.json"),
        (("run",), "TASK"),
        (("rnu",), "Did you mean run"),
        (("route", "--catalogue", "absent.jsonl"), "absent.jsonl"),
        (("matrix", "--provider", "antropic"), "Did you mean anthropic"),
        (("show", "abc"), "No run"),
        (("prune", "--older-than", "6M"), "minutes or months"),
        (("resume", "abc", "more"), "No run"),
    ],
)
def test_a_mistake_exits_2_with_a_message_on_both_streams(scripted, command, args, words):
    (printed,), err = command(*args, "--json", status=2)
    assert words in printed["error"]["message"] and printed["error"]["code"]
    assert err == f"tierdown: {printed['error']['message']}\n" and not scripted.requests


def test_matrix_and_route_on_a_bare_catalogue(workspace, command):
    ids = ("gemini-9-pro", "gemini-9-flash")
    (workspace / "c.jsonl").write_text("".join(json.dumps({"provider": "p", "id": each}) + "\n" for each in ids))
    decisions, _ = command("matrix", "--catalogue", "c.jsonl", "--json")
    assert len(decisions) == 10
    assert [each["agent"] for each in decisions if each["model"] == "p/gemini-9-pro"] == ["reviewer"]
    assert "p/gemini-9-pro    gemini-9-flash" in command("matrix", "--catalogue", "c.jsonl")[0]
    assert "then anthropic/claude-opus-5-5 at high" in command("route", *OPUS)[0]


def test_text_stays_text_on_a_terminal(scripted, command):
    hostile = "a\x1b]0;title\x07\x9b2J\u202e[red]b"
    scripted.script(hostile)
    printed = "".join(command("run", hostile)) + "".join(command("ls"))
    printed += "".join(command("show", command("ls", "--json")[0][0]["id"]))
    assert printed.count("\\x1b]0;title") == 4 and not set("\x1b\x07\x9b\u202e") & set(printed)


def test_a_batch_prints_each_run_with_its_line_and_takes_flags_as_defaults(scripted, workspace, command):
    scripted.script(lambda request: error(400) if request.user_texts == ["bad"] else "fine")
    lines = [
        '\ufeff{"task": "a", "max_turns": 2.0}',
        "",
        '{"Task": "bad"}',
        '{"task": "c", "agent": "reviewer", "model": null}',
        "",
    ]
    (workspace / "tasks.jsonl").write_bytes("\r\n".join(lines).encode())
    runs, _ = command("batch", "tasks.jsonl", "--agent", "explore", "--json", status=1)
    assert sorted((run["line"], run["status"], run["decision"]["agent"]) for run in runs) == [
        (1, "completed", "explore"),
        (3, "failed", "explore"),
        (4, "completed", "reviewer"),
    ]
    out, err = command("batch", "tasks.jsonl", "--budget-launches", "1", status=1)
    assert "\nline 4  limit" in out and "\n2 limit, 1 completed. Cost: $" in err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("{task}", "not JSON"),
        ('["task"]', "not an object"),
        ('{"agent": "explore"}', "no task"),
        ('{"task": "a", "agnet": "x"}', "Did you mean agent"),
        ('{"task": "a", "max_turns": "3"}', 'whole number above 0, not "3"'),
        ('[{"task": "a"},', "JSON array"),
        ('{"task": "a", "model": "sonnet"}', "provider/modelId"),
        ("[" * 100_000, "nests too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_batch_checks_every_line_before_the_first_call(scripted, workspace, command, line, words):
    (workspace / "tasks.jsonl").write_text(f'{{"task": "good"}}\n\n{line}\n')
    _, err = command("batch", "tasks.jsonl", status=2)
    assert "tasks.jsonl, line 3: " in err and words in err
    assert not scripted.requests and command("ls", "--json")[0] == []


def test_ctrl_c_while_a_batch_is_being_checked_launches_nothing(scripted, workspace, command, monkeypatch):
    prepare = Runtime.prepare
    monkeypatch.setattr(Runtime, "prepare", lambda *a, **k: signal.raise_signal(signal.SIGINT) or prepare(*a, **k))
    (workspace / "tasks.jsonl").write_text('{"task": "a"}\n')
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    try:
        command("batch", "tasks.jsonl", status=1)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert command("ls", "--json")[0] == []


def test_ls_fits_a_narrow_terminal_and_still_shows_the_task(scripted, command, monkeypatch):
    _, err = command("run", "Find the retries " + "日本語" * 20, "--verify", "false", "--max-turns", "1", status=1)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    head, row = command("ls")[0].splitlines()
    assert head.endswith("task") and "Find the retries 日" in row and cell_len(row) <= 80
    assert f"To continue: tierdown resume {row.split()[0]}" in err


class Terminal:
    def __init__(self, *args):
        self.screen, (self._ours, theirs) = "", pty.openpty()
        env = {**os.environ, "TERM": "xterm", "COLUMNS": "160"}
        self.process = subprocess.Popen([*TIERDOWN, *args], stdout=theirs, stderr=theirs, env=env)
        self._theirs = theirs

    def expect(self, text):
        while text not in self.screen:
            assert select.select([self._ours], [], [], 60)[0], self.screen
            self.screen += os.read(self._ours, 4096).decode(errors="ignore")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
        os.close(self._theirs)


def test_live_progress_and_watch_on_a_terminal(scripted):
    gate = threading.Event()
    scripted.script(call("grep", pattern="needle"), Reply("the answer", gate=gate))
    with Terminal("run", "task") as run, Terminal("ls", "--watch") as watch:
        run.expect("grep needle")
        watch.expect("grep needle")
        gate.set()
        run.expect("against the parent")
        watch.expect("completed")
        watch.process.send_signal(signal.SIGINT)
        assert (run.process.wait(), watch.process.wait()) == (0, 0)


def test_a_batch_shows_its_progress_and_ctrl_c_cancels_the_rest(scripted, workspace):
    scripted.script("quick answer", Reply(silent=True))
    (workspace / "tasks.jsonl").write_text('{"task": "a"}\n' * 3)
    with Terminal("batch", "tasks.jsonl", "--concurrency", "1") as batch:
        batch.expect("quick answer")
        batch.expect("1 of 3")
        batch.process.send_signal(signal.SIGINT)
        batch.expect("2 cancelled, 1 completed")
        assert batch.process.wait() == 1


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_help_has_an_example_that_fits_80_columns(capsys, name):
    with pytest.raises(SystemExit):
        main([name, "--help"])
    example = capsys.readouterr().out.partition("example:")[2]
    assert f"tierdown {name}" in example
    assert [line for line in example.splitlines() if len(line) > 80] == []


def test_bash_completes_commands_and_flags(workspace):
    (workspace / "completion").write_text(cli("completion", "bash").stdout)
    program = """source completion; COMP_WORDS=(tierdown "$@"); COMP_CWORD=$#
        $(complete -p tierdown | sed 's/.*-F \\([^ ]*\\).*/\\1/'); echo "${COMPREPLY[@]}" """
    for words, offered in ((["res"], "resume"), (["run", "--max-c"], "--max-cost")):
        done = subprocess.run(["bash", "-c", program, "-", *words], capture_output=True, text=True)
        assert done.stdout.split() == [offered]
