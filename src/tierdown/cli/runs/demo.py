"""`tierdown demo`: `run` on a copy of a sample project, with a scratch home and a script in the model's place."""

import argparse
import asyncio
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tierdown.api.runtime import Runtime
from tierdown.base.temporary import TemporaryFolder
from tierdown.base.terminal import print_note
from tierdown.cli.runs.foreground import Follower
from tierdown.config.files import DATA
from tierdown.decide.inputs import Parent
from tierdown.testing import Reply, Request, ScriptedServer, call

TASK = "Where are retries configured?"
AGENT = "explore"
PARENT = Parent("anthropic/claude-opus-5-5", "high")

_SAMPLE = DATA / "sample"
_TERMINAL_VARIABLES = r"PATH|LANG|LC_\w+|TERM|COLORTERM|COLUMNS|LINES|NO_COLOR"


EXAMPLE = "tierdown demo"

_OPENING = f"""\
The model in this demo is scripted. The routing, the runtime and the tools are real, on a temporary sample project.

$ tierdown run "{TASK}" --agent {AGENT} --parent {PARENT.model} --parent-thinking {PARENT.thinking}"""
_CLOSING = """
No provider was called and nothing was billed or kept. The tokens are the script's estimate, so the figures show no \
real saving. For a real child, set ANTHROPIC_API_KEY and run the command above in a project of your own."""


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options."""


def run(args: argparse.Namespace) -> int:
    print_note(_OPENING)
    with stage() as workspace:
        status = asyncio.run(_run(workspace, args.json))
    print_note(_CLOSING)
    return status


async def _run(workspace: Path, as_json: bool) -> int:
    follower = Follower(as_json)
    async with Runtime(PARENT, workspace, on_event=follower.on_event) as runtime:
        return await follower.follow(runtime.launch(TASK, agent=AGENT))


@contextmanager
def stage() -> Iterator[Path]:
    """Yields the workspace. Meanwhile this process's environment has none of the user's folders, keys or proxies."""
    with TemporaryFolder() as root, ScriptedServer() as server:
        workspace = Path(root, "sample")
        home = Path(root, "tierdown")
        shutil.copytree(_SAMPLE, workspace, ignore=shutil.ignore_patterns("__pycache__"))
        (workspace / ".git").mkdir()  # so that no project around the temporary folder applies to this one
        server.write_models(home)
        server.script(scripted_explorer)
        users = dict(os.environ)
        kept = {name: value for name, value in users.items() if re.fullmatch(_TERMINAL_VARIABLES, name)}
        try:
            # With no proxy variable at all, macOS would fall back on the system's proxy.
            _set_environment({**kept, "HOME": str(root), "TIERDOWN_HOME": str(home), "no_proxy": "*"})
            yield workspace
        finally:
            _set_environment(users)


def _set_environment(variables: Mapping[str, str]) -> None:
    os.environ.clear()
    os.environ.update(variables)


def scripted_explorer(request: Request) -> Reply:
    """Search, read the TOML table that was found, and report. Each fact in the answer is from a tool's result."""
    if not request.tool_results:
        return call("grep", pattern="retr(y|ies)", ignoreCase=True)
    matches = re.findall(r"^(.+?):(\d+): (.*)$", request.tool_results[0], re.MULTILINE)
    table = next((match for match in matches if match[0].endswith(".toml")), None)
    if table is None:
        return Reply(f"Not found in any settings file. The search said: {request.tool_results[0]}")
    path, line, _ = table
    if len(request.tool_results) == 1:
        return call("read", path=path, offset=int(line))
    quoted = request.tool_results[1].partition("\n\n")[0].splitlines()
    report = [
        f"Retries are configured at {path}:{line}:",
        *(f"    {text}" for text in quoted),
        *(f"Used at {match[0]}:{match[1]}: {match[2].strip()}" for match in matches if match != table),
    ]
    return Reply("\n".join(report), deltas=20)
