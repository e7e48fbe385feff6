"""Sentences and tables on a narrow terminal."""

import pytest

from tests.in_process import command
from tests.writers import once
from tierdown.base import terminal
from tierdown.base.terminal import print_note, wrapped
from tierdown.cli.spend import report


def test_a_line_breaks_between_words_but_not_in_a_name_or_a_command():
    assert wrapped("It runs on p/claude-sonnet-5-5 now.", 20) == "It runs on\n  p/claude-sonnet-5-5\n  now."
    assert wrapped("Held. `tierdown apply 3f9a` does it.", 24) == "Held.\n  `tierdown apply 3f9a`\n  does it."
    assert wrapped("To go on: tierdown batch --resume 3f9a", 20) == "To go on:\n  tierdown batch --resume 3f9a"


def test_a_pipe_gets_whole_lines(capsys):
    print_note("word " * 100)
    assert capsys.readouterr().err == "word " * 100 + "\n"


def test_quoted_output_stays_as_it_is(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "terminal_width", lambda stream: 10)
    print_note("It failed its check:\nE   assert 1 == 2")
    assert capsys.readouterr().err == "It failed\n  its\n  check:\nE   assert 1 == 2\n"


def test_a_report_fits_80_columns(busy_repo, monkeypatch):
    once("A long task. " * 10)
    for module in (terminal, report):
        monkeypatch.setattr(module, "terminal_width", lambda stream: 80)
    shown = command("report")[0]
    assert "billed" in shown and "A long task." in shown
    assert max(map(len, shown.splitlines())) <= 80


@pytest.mark.parametrize(
    "words",
    [
        "agents",
        "agents explore",
        "catalogue",
        "config",
        "demo",
        "evidence",
        "evidence cursorbench-4.0 --parent anthropic/claude-opus-5-5 --parent-thinking high",
        "ladders",
        "ladders claude --provider amazon-bedrock",
        "matrix --provider anthropic",
        "route --parent anthropic/claude-opus-5-5 --parent-thinking high",
        "usage",
    ],
)
def test_a_screen_fits_80_columns(words, monkeypatch):
    monkeypatch.setattr(terminal, "terminal_width", lambda stream: 80)
    screen = "\n".join(command(*words.split())[:2])
    # A child's answer is shown as it is, and a path is never broken.
    ours = [line for line in screen.splitlines() if not line.startswith("Used at") and " " in line.strip()]
    assert ours
    assert [line for line in ours if len(line) > 80] == []
