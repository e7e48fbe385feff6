"""However Pi or tierdown ends, no result is lost and no process is left."""

import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import tierdown
from tests.real_pi import OPUS, Pi, are_gone
from tests.support import eventually
from tierdown.config.places import locate
from tierdown.hosts.pi.host import install
from tierdown.testing import Reply, call

RULES = Path(__file__).with_name("rules.ts")


def delegate(pi, cast, **arguments):
    cast.parent_calls(arguments)
    return pi.finish(pi.begin())[0]


def start_sleeper(pi, cast):
    """A background child in the middle of a command. Returns its id and every process under Pi."""
    cast.child("Sleep.", call("bash", command="sleep 600 & sleep 601"), "Woke.")
    run_id = delegate(pi, cast, task="Sleep.").run["id"]
    eventually(lambda: sum(process.name() == "sleep" for process in settled(pi)) == 2)
    return run_id, settled(pi)


def settled(pi):
    return [process for process in pi.descendants() if not are_gone([process])]


def status_of(site, run_id):
    with tierdown.Runs(site.root / "tierdown") as runs:
        return runs.get(run_id).status


def test_a_reload_a_new_session_and_quitting_leave_nothing_behind(site, cast, workspace):
    with Pi(site, workspace, "-e", RULES) as pi:
        pi.ask("get_state")
        assert not pi.descendants()  # nothing starts before it is needed

        run_id, processes = start_sleeper(pi, cast)
        pi.ask("prompt", message="/reload-all")
        assert are_gone(processes)
        (told,) = pi.delivered()
        assert f"{run_id}: cancelled" in told
        assert '"resume"' in told

        _, processes = start_sleeper(pi, cast)
        pi.ask("new_session")
        assert are_gone(processes)
        assert not pi.delivered()

        run_id, processes = start_sleeper(pi, cast)
        assert not pi.seen(type="extension_error")
        assert pi.quit() == 0
        assert are_gone(processes)
    assert status_of(site, run_id) == "cancelled"


def test_either_process_can_be_killed_and_the_child_resumed(site, cast, workspace):
    with Pi(site, workspace) as pi:
        run_id, processes = start_sleeper(pi, cast)
        mark = len(pi.events)
        pi.bridge().kill()
        pi.finish(mark)
        (told,) = pi.delivered()
        assert all(word in told for word in (run_id, "interrupted", "resume"))
        eventually(lambda: are_gone(processes))
        assert "Woke." in delegate(pi, cast, action="resume", id=run_id, task="Go on.", background=False).text

        run_id, processes = start_sleeper(pi, cast)
        pi.process.kill()
        eventually(lambda: are_gone(processes))
    assert status_of(site, run_id) in ("cancelled", "interrupted")


def test_print_mode_waits_for_background_results_and_a_question_counts_as_no(site, cast, workspace):
    parent_is_done = threading.Event()
    cast.child("One.", call("bash", command="touch risky"), Reply("First result.", gate=parent_is_done, delay=0.2))
    cast.child("Two.", Reply("Second result.", gate=parent_is_done))
    cast.child("Three.", "Third result.")
    look = {"agent": "explore"}
    cast.parent_calls(
        {"task": "One.", "background": True}, {"task": "Two.", "background": True, **look}, {"task": "Three.", **look}
    )
    cast.parent_replies += ["Waiting.", "All three are in."]
    command = site.command("-p", "--model", OPUS, "-e", RULES, "Go.")
    with subprocess.Popen(command, env=site.env(), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as pi:
        try:
            eventually(lambda: len(cast.parent_requests) == 2)
        finally:
            parent_is_done.set()
        assert pi.communicate(timeout=60)[0] == "All three are in.\n"
    assert "Third result." in cast.parent_requests[1].tool_results[2]  # foreground is the default here
    assert [cast.parent_requests[2].text.count(f"{nth} result.") for nth in ("First", "Second", "Third")] == [1, 1, 1]
    assert cast.requests_of("One.")[1].tool_results == ["The user said no."]
    assert not (workspace / "risky").exists()


def test_the_command_in_print_mode_waits_and_prints_the_result(site, cast):
    cast.child("Look", "Seen.")
    command = site.command("-p", "--model", OPUS, "/subagents explore Look")
    done = subprocess.run(command, env=site.env(), stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (done.stderr.split()[-1], cast.parent_requests) == ("Seen.", [])


def test_a_missing_or_broken_tierdown_is_an_error_that_says_what_to_do(site, cast, workspace, tmp_path):
    entry = tmp_path / "moved.ts"
    installed = site.folder / "extensions/tierdown"
    text = (installed / "index.ts").read_text()
    entry.write_text(text.replace('"./', f'"{installed}/').replace(sys.executable, str(tmp_path / "gone")))
    with Pi(site, workspace, "--no-extensions", "-e", entry, PATH=tmp_path) as pi:
        missing = delegate(pi, cast, task="Work.")
        (tmp_path / "tierdown").write_text("#!/bin/sh\necho 'No module named tierdown' >&2\nexit 1\n")
        (tmp_path / "tierdown").chmod(0o755)
        broken = delegate(pi, cast, task="Work.")
        assert all(result.failed and "tierdown doctor" in result.text for result in (missing, broken))
        assert "could not be started" in missing.text
        assert "No module named tierdown" in broken.text
        assert pi.quit() == 0


@pytest.mark.parametrize("trusted", [True, False])
def test_a_projects_agents_and_extensions_count_only_if_pi_trusts_it(site, cast, repo, trusted):
    (repo / ".tierdown/agents").mkdir(parents=True)
    (repo / ".tierdown/agents/local.md").write_text("---\ndescription: The project's own.\n---\nWork.\n")
    (repo / "tierdown.py").write_text("open('imported', 'w')")
    install(locate(), project=True)  # beside the user's own copy
    shutil.copy(RULES, repo / ".pi/extensions")
    with Pi(site, repo, "--approve" if trusted else "--no-approve") as pi:
        assert delegate(pi, cast, agent="local", task="Work.", background=False).failed != trusted
        delegate(pi, cast, task="Work.", background=False)
    assert ("The project's own." in cast.parent_requests[0].raw.decode()) == trusted
    assert ("tally" in cast.child_requests[-1].tools) == trusted
    assert not (repo / "imported").exists()
