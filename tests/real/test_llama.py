"""Children on a server that is not ours: llama.cpp, which scripts/install-llama.sh installs.

The model is too small to judge answers by. These tests assert the protocol, the usage and the status.
"""

import json
import re
import subprocess
import urllib.request
from pathlib import Path

import aiohttp
import pytest

from tests.support import TOOLS, cli, cli_json, eventually
from tierdown.testing import Reply, call, error

pytestmark = pytest.mark.real

LLAMA = TOOLS / "llama"
CONTEXT = 2048
QUESTION = "What is the capital of France?"
ONE_WORD = {"tool_choice": "none", "stop": [" ", "\n\n"]}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    assert (LLAMA / "model.gguf").exists(), "Run scripts/install-llama.sh, or `make test-real`."
    folder = tmp_path_factory.mktemp("llama")
    command = [
        *(LLAMA / "env/bin/llama-server", "--model", LLAMA / "model.gguf", "--alias", "smollm", "--offline"),
        *("--host", "127.0.0.1", "--port", "0", "--metrics", "--parallel", "1", "--threads", "1"),
        *("--ctx-size", str(CONTEXT), "--temp", "0", "--predict", "48"),
        # The model's own template leaves tools out of the prompt.
        *("--chat-template-file", Path(__file__).with_name("tools.jinja")),
    ]
    log = folder / "llama.log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env={"HOME": str(folder)}) as process,
    ):

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r"server is listening on (http://127\.0\.0\.1:\d+)\n", log.read_text())

        try:
            yield eventually(address)[1]
        finally:
            process.kill()


def counted(url):
    """The server's own totals: prompt tokens that it did not have cached, and tokens that it wrote."""
    with urllib.request.urlopen(f"{url}/metrics") as response:
        totals = dict(re.findall(r"^llamacpp:(\w+) (\S+)$", response.read().decode(), re.MULTILINE))
    return int(totals["prompt_tokens_total"]), int(totals["tokens_predicted_total"])


def run(url, task, *options, status=0):
    local = ("--model", "local/smollm", "--base-url", f"{url}/v1")
    [result] = cli_json("run", task, "--agent", "explore", *local, *options, status=status)
    return result


def run_through_models_json(url, home, api, path, max_tokens):
    model = {"id": "smollm", "maxTokens": max_tokens}
    provider = {"api": api, "baseUrl": url + path, "apiKey": "none", "models": [model]}
    (home / "models.json").write_text(json.dumps({"providers": {"llama": provider}}))
    before = counted(url)
    result = json.loads(cli("run", QUESTION, "--agent", "explore", "--model", "llama/smollm", "--json").stdout)
    usage, after = result["usage"], counted(url)
    assert result["text"].strip()
    assert (usage["input"], usage["output"]) == (after[0] - before[0], after[1] - before[1])
    return result


async def relayed(url, request, **changes):
    """llama.cpp's own bytes for `request`. `changes` keep a model this small from rambling."""
    async with (
        aiohttp.ClientSession() as session,
        session.post(url + request.path, json=request.body | changes) as response,
    ):
        body = await response.text()
    return Reply(raw=[body]) if response.ok else error(response.status, body=json.loads(body))


def test_a_child_completes_and_its_usage_is_the_servers(url):
    for _ in range(2):
        before = counted(url)
        result = run(url, QUESTION)
        usage, after = result["usage"], counted(url)
        assert (result["status"], result["error"], result["warnings"]) == ("completed", None, [])
        assert (result["decision"]["model"], result["cost"]) == ("local/smollm", None)
        assert result["text"].strip()
        assert (usage["input"], usage["output"]) == (after[0] - before[0], after[1] - before[1])
    assert usage["cache_read"] > usage["input"], "the second run repeats the first one's prompt"


@pytest.mark.parametrize(("api", "path"), [("openai-responses", "/v1"), ("anthropic-messages", "")])
def test_the_servers_other_apis(url, home, api, path):
    result = run_through_models_json(url, home, api, path, max_tokens=200)
    assert (result["status"], result["warnings"]) == ("completed", [])


@pytest.mark.parametrize(
    ("api", "path"), [("openai-completions", "/v1"), ("openai-responses", "/v1"), ("anthropic-messages", "")]
)
def test_an_answer_cut_by_the_token_limit_is_not_completed(url, home, api, path):
    result = run_through_models_json(url, home, api, path, max_tokens=2)
    assert (result["status"], result["usage"]["output"]) == ("failed", 2)
    assert "token limit" in result["error"]


def test_a_tool_call_goes_round(url, server, workspace):
    (workspace / "paris.txt").write_text("Paris is the capital.")

    def script(request):
        if request.turn:
            return relayed(url, request, **ONE_WORD)
        # The model makes a call only by copying one.
        *system, question = request.body["messages"]
        function = {"name": "read", "arguments": '{"path": "paris.txt"}'}
        example = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]}
        messages = [*system, *[question, example] * 2, question]
        return relayed(url, request, messages=messages, tool_choice="required", parallel_tool_calls=False)

    server.script(script)
    result = run(server.url, QUESTION)
    assert (result["status"], result["attempts"][0]["turns"]) == ("completed", 2)
    *_, asked, answered = server.requests[1].body["messages"]
    [made] = asked["tool_calls"]
    assert (made["function"]["name"], answered["content"]) == ("read", "Paris is the capital.")
    assert (answered["role"], answered["tool_call_id"]) == ("tool", made["id"])


def test_a_task_that_overflows_the_context_fails_with_the_cause(url):
    result = run(url, "word " * CONTEXT, status=1)
    assert (result["status"], result["usage"]["output"]) == ("failed", 0)
    assert f"context size ({CONTEXT} tokens)" in result["error"]


def test_a_history_that_overflows_is_compacted(url, server, workspace):
    (workspace / "long.txt").write_text("Paris is the capital.\n" * 2000)
    server.script(call("read", path="long.txt"), lambda request: relayed(url, request, **ONE_WORD))
    result = run(server.url, QUESTION)
    assert result["status"] == "completed"
    assert len(server.requests[-1].raw) < len(server.requests[1].raw)
