"""The real Codex, with the installed hook, against the scripted server. Each test reads the child's request."""

import json
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.sealed import DUMMY_KEY, Sealed, can_isolate, port_of
from tests.support import TOOLS, cli_json
from tierdown.testing import Reply, ToolCall, Usage

pytestmark = [pytest.mark.real, pytest.mark.skipif(not can_isolate(), reason="needs a network namespace")]

CODEX = TOOLS / "hosts/node_modules/.bin/codex"
SOL, TERRA = "gpt-6.1-sol", "gpt-6.1-terra"
DEFAULT, BELOW_DEFAULT = "gpt-6.3-astra", "gpt-6.2-sol"  # the second is of another version


def spawn(namespace="collaboration", **arguments):
    named = {"task_name": "child"} if namespace == "collaboration" else {}
    return ToolCall("spawn_agent", {"message": "A task.", **named, **arguments}, namespace=namespace)


class Codex:
    def __init__(self, server):
        self.server = server
        self.config = Path.home() / ".codex/config.toml"
        self.config.parent.mkdir()
        address = server.base_url("openai-responses")
        provider = f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{address}"\nenv_key = "DUMMY_KEY"\n'
        self.config.write_text(f'model_provider = "scripted"\n{provider}')

    @contextmanager
    def process(self, *argv):
        with Sealed(port_of(self.server)) as sealed:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            with subprocess.Popen(
                sealed.command(CODEX, *argv), env=sealed.env(DUMMY_KEY=DUMMY_KEY), **pipes
            ) as process:
                try:
                    yield process
                finally:
                    process.terminate()

    def run(self, *argv):
        with self.process(*argv) as process:
            output = process.communicate(timeout=120)[0]
        assert process.returncode == 0, output
        return output

    def hooks(self):
        """What its /hooks screen lists."""
        requests = {
            "initialize": {"clientInfo": {"name": "test", "version": "1"}},
            "hooks/list": {"cwds": [str(Path.cwd())]},
        }
        with self.process("app-server") as process:
            for method, params in requests.items():
                print(json.dumps({"id": method, "method": method, "params": params}), file=process.stdin, flush=True)
                answer = next(line for line in map(json.loads, process.stdout) if line.get("id") == method)
        [listing] = answer["result"]["data"]
        assert listing["errors"] == listing["warnings"] == []
        return listing["hooks"]

    def trust(self):
        """What a user's approval on that screen writes."""
        hooks = [hook for hook in self.hooks() if hook["trustStatus"] != "trusted"]
        with self.config.open("a") as config:
            for hook in hooks:
                digest, _, content = hook["currentHash"].partition("/")  # a plugin's also covers its files
                config.write(f'\n[hooks.state.{json.dumps(hook["key"])}]\ntrusted_hash = "{digest}"\n')
                config.write(f'trusted_content_hash = "{content}"\n' if content else "")

    def trust_project(self, folder):
        with self.config.open("a") as config:
            config.write(f'[projects."{folder}"]\ntrust_level = "trusted"\n')

    def delegate(self, *calls, model=SOL, effort="high"):
        """The model and effort of each descendant. Each of `calls` is made by the agent that the one before started."""
        threads, last_has_asked = {}, threading.Event()

        def script(request):
            thread = request.headers["thread-id"]
            if thread in threads:
                return Reply("Done.", gate=last_has_asked)
            threads[thread] = (request.model, request.effort)
            if len(threads) <= len(calls):
                return Reply(calls=[calls[len(threads) - 1]])
            last_has_asked.set()
            return "Done."

        self.server.script(script)
        flags = ("-c", f'model_reasoning_effort="{effort}"') if effort else ()
        self.run("exec", "--skip-git-repo-check", "--model", model, *flags, "Delegate.")
        return list(threads.values())[1:]


@pytest.fixture
def untrusted(server):
    codex = Codex(server)
    cli_json("install", "codex")
    return codex


@pytest.fixture
def codex(untrusted):
    untrusted.trust()
    return untrusted


def doctor_asks_for_trust():
    return any("/hooks" in (finding["fix"] or "") for finding in cli_json("doctor"))


def test_until_it_is_trusted_the_hook_is_skipped_and_doctor_says_so(untrusted):
    assert untrusted.delegate(spawn()) == [(SOL, "high")]
    assert doctor_asks_for_trust()
    untrusted.trust()
    assert not doctor_asks_for_trust()


@pytest.mark.parametrize(
    ("call", "model", "effort", "expected"),
    [
        (spawn(), SOL, "high", (TERRA, "medium")),
        (spawn(), SOL, "ultra", (TERRA, "xhigh")),
        (spawn(), "gpt-6-sol", None, ("gpt-6-luna", "low")),  # only Codex's own list has the default, medium
        (spawn(agent_type="explorer"), "gpt-5.6-sol", "high", ("gpt-5.6-luna", "medium")),
        (spawn(model="gpt-6-luna"), SOL, "xhigh", ("gpt-6-luna", "high")),
        (spawn("multi_agent_v1"), "gpt-5.5", "high", ("gpt-5.5", "medium")),
        (spawn("multi_agent_v1"), "gpt-5.4", "high", ("gpt-5.4", "high")),  # unlisted: any level would fail the spawn
    ],
)
def test_the_childs_request(codex, call, model, effort, expected):
    assert codex.delegate(call, model=model, effort=effort) == [expected]


@pytest.mark.parametrize(("call", "model"), [(spawn(), SOL), (spawn(fork_turns="none"), TERRA)])
def test_a_child_that_inherits_a_long_history_keeps_the_model_that_has_it_cached(codex, call, model):
    steps, children, has_asked = [ToolCall("list_agents", namespace="collaboration"), call], [], threading.Event()
    threads = []

    def script(request):
        threads.append(request.headers["thread-id"])
        if threads[-1] != threads[0]:
            children.append(request)
            has_asked.set()
            return "Done."
        if steps:
            return Reply(calls=[steps.pop(0)], usage=Usage(cache_read=150_000))
        return Reply("Done.", gate=has_asked)

    codex.server.script(script)
    codex.run("exec", "--skip-git-repo-check", "--model", SOL, "THE-PARENTS-TASK")
    assert children[0].model == model
    assert ("THE-PARENTS-TASK" in json.dumps(children[0].body)) == (model == SOL)


def test_a_subagents_child_steps_down_from_the_subagent(codex):
    descendants = codex.delegate(spawn(), spawn(), model="gpt-5.6-sol")
    assert descendants == [("gpt-5.6-terra", "medium"), ("gpt-5.6-luna", "low")]


def test_a_projects_hook_runs_once_the_project_and_the_hook_are_trusted(server, repo):
    codex = Codex(server)
    cli_json("install", "codex", "--project")
    codex.trust_project(repo)
    assert doctor_asks_for_trust()
    codex.trust()
    assert not doctor_asks_for_trust()
    assert codex.delegate(spawn()) == [(TERRA, "medium")]


def test_cross_versions_steps_a_flagship_down(codex):
    cli_json("config", "set", "cross_versions", "true")
    assert codex.delegate(spawn(), model=DEFAULT) == [(BELOW_DEFAULT, "medium")]


def test_an_agent_files_model_stays(codex):
    folder = codex.config.parent / "agents"
    folder.mkdir()
    fields = {"name": "scout", "description": "Looks.", "developer_instructions": "Look.", "model": "gpt-6-luna"}
    (folder / "scout.toml").write_text("".join(f'{name} = "{value}"\n' for name, value in fields.items()))
    assert codex.delegate(spawn(agent_type="scout"), effort="xhigh") == [("gpt-6-luna", "high")]


def test_codex_reads_what_install_and_uninstall_leave(codex):
    cli_json("install", "codex", "--mcp")
    [server] = json.loads(codex.run("mcp", "list", "--json"))
    assert server["transport"]["args"] == ["-P", "-m", "tierdown", "mcp"]
    assert [hook["trustStatus"] for hook in codex.hooks()] == ["trusted"] * 6
    cli_json("uninstall", "codex")
    assert json.loads(codex.run("mcp", "list", "--json")) == codex.hooks() == []
