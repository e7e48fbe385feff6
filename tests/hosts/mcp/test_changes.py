"""A parent model sees, applies and undoes its children's work, with the rights that writing takes."""

import asyncio
import json

import pytest

from tests.hosts.mcp.client import in_process
from tests.in_process import command
from tests.writers import once, put, read

pytestmark = pytest.mark.usefixtures("busy_repo")


async def test_isolate_needs_diff_undo_and_apply():
    command("config", "set", "deny_read", json.dumps(["b"]))
    async with in_process(allow_write=True) as subagent:
        first = await subagent.ok(task="$ echo x > a; echo HIDDEN > b; seq 9000 > z", isolate=True, background=True)
        assert (await subagent.ok(task="$ cat a", needs=[first["id"]]))["message"].endswith("Done.\nx")
        diff = await subagent.ok(action="diff", id=first["id"])
        assert ("\n+x\n" in diff, "HIDDEN" in diff, "Cut here" in diff, len(diff) < 19_000) == (True, False, True, True)
        assert "held" in await subagent.ok(action="undo", id=first["id"])
        put({"a": "mine\n"})
        assert "conflict" in await subagent.refused(action="apply", id=first["id"])
        put({"a": "a\n"})
        await subagent.ok(action="apply", id=first["id"])
    assert read("a") == "x\n"


async def test_a_parent_that_may_not_write_those_files_is_refused():
    run = await asyncio.to_thread(once, "$ echo x > a", hold=True)
    async with in_process() as subagent:
        for action in ("diff", "apply", "undo"):
            assert "--allow-write" in await subagent.refused(action=action, id=run.id)
        assert "did not launch" in await subagent.refused(task="Go.", needs=[run.id])
    put({".tierdown/config.toml": 'protect = ["a"]'})
    async with in_process(allow_write=True) as subagent:
        assert "may not" in await subagent.refused(action="apply", id=run.id)
    assert read("a") == "a\n"
