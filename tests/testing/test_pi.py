"""The real Pi reads the server's models.json and holds a conversation with it."""

import os
import subprocess

import pytest

from tests.support import NODE, PI_MODULES
from tierdown.testing import APIS, Reply, ToolCall

pytestmark = pytest.mark.real


@pytest.mark.parametrize("api", APIS)
def test_pi_calls_a_tool_and_answers(server, api, workspace, tmp_path):
    (workspace / "a.txt").write_text("the contents")
    server.write_models(tmp_path)
    server.script(
        Reply("Looking.", reasoning="Hm.", signature="c2lnbmVk", calls=[ToolCall("read", {"path": "a.txt"})]), "Found."
    )
    done = subprocess.run(
        [NODE, PI_MODULES / ".bin/pi", "-p", "--no-session", "--model", server.model(api), "Read it"],
        env={**os.environ, "PI_OFFLINE": "1", "PI_CODING_AGENT_DIR": str(tmp_path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "Found.\n"), done.stderr
    first, second = server.requests
    assert (first.api, first.model, first.turn, first.user_texts) == (api, "claude-opus-5-5", 0, ["Read it"])
    assert "read" in first.tools
    assert (second.turn, second.assistant_texts, second.tool_results) == (1, ["Looking."], ["the contents"])
    assert second.signatures == ([] if api == "openai-completions" else ["c2lnbmVk"])
