"""The default's rules, through real runs. The models are scripted, and the results are the shipped ones."""

import pytest

import tierdown
from tests.api.routed_runs import FLAGS, PARENT, TASK, attempts
from tests.in_process import command, command_json
from tests.ledgers import OPUS, SONNET
from tierdown.api.delegation import Delegator

pytestmark = pytest.mark.usefixtures("obeying_models")


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ({}, OPUS),
        ({"verify": "test -s a"}, OPUS),  # it passes before the work, so it tells nothing
        ({"verify": "grep -q new a"}, SONNET),
        ({"verify": lambda answer: True}, SONNET),
        ({"review": True}, SONNET),
        ({"attended": True}, SONNET),
        ({"strategy": "ladder"}, SONNET),
        ({"read_only": True}, SONNET),
    ],
)
def test_an_unattended_writer_starts_low_only_with_a_check_that_tells(server, options, model):
    run = tierdown.run(TASK, parent=PARENT, **options)
    assert attempts(run) == [(model, "medium")]
    assert server.requests[0].model == model.partition("/")[2]
    assert (run.decision.model_reason == "held_back") == (model == OPUS)


def test_the_projects_own_tests_do_not_tell(home):
    (home / "config.toml").write_text('verify = "grep -q new a"')
    command("trust", "--yes")
    assert attempts(tierdown.run(TASK, parent=PARENT)) == [(OPUS, "medium")]


@pytest.mark.parametrize("variable", ["CLAUDECODE", "CODEX_THREAD_ID", "OPENCODE", "PI_MODEL"])
def test_a_launch_from_a_hosts_shell_is_attended(monkeypatch, variable):
    monkeypatch.setenv(variable, "1")
    assert attempts(command_json("run", TASK, *FLAGS)[0]) == [(SONNET, "medium")]


async def test_a_call_of_the_tool_is_attended():
    async with Delegator(PARENT) as session:
        assert (await session.prepare_call({"task": TASK})).job.decision.model == SONNET
