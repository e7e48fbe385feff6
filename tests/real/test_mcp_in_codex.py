"""The real Codex calls the installed MCP server, which must learn the parent from the call alone."""

import pytest

from tests.real.test_codex import Codex
from tests.sealed import can_isolate
from tests.support import cli_json
from tierdown import Runs
from tierdown.testing import Reply, ToolCall

pytestmark = [pytest.mark.real, pytest.mark.skipif(not can_isolate(), reason="needs a network namespace")]


@pytest.mark.parametrize("effort", ["xhigh", None])
def test_the_child_is_a_step_below_codexs_model_and_effort(server, home, effort):
    codex = Codex(server)
    server.write_models(home)
    cli_json("install", "codex", "--mcp")
    cli_json("config", "set", "parent", "openai/gpt-5.5")  # Codex is on a provider that the catalogue lacks

    def script(request):
        if "thread-id" not in request.headers:
            return "THE-ANSWER"
        asking = ToolCall("subagent", {"task": "Look."}, namespace="mcp__tierdown")
        return "Done." if request.turn else Reply(calls=[asking])

    server.script(script)
    flags = ("-c", f'model_reasoning_effort="{effort}"') if effort else ()
    flags += ("-c", "mcp_servers.tierdown.required=true")  # else its first turn does not wait for the server
    codex.run("exec", "--skip-git-repo-check", "--model", "gpt-5.6-sol", *flags, "Delegate.")
    first, child, last = server.requests
    [run] = Runs().latest()
    assert run.decision.parent.thinking == first.effort
    assert child.model == "gpt-5.6-terra" and "THE-ANSWER" in last.tool_results[0]
