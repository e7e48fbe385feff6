import asyncio
import subprocess
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tierdown
from tests.support import TIERDOWN, soon
from tierdown.decide.admission import Claim, Load, admit, conflict
from tierdown.testing import Reply, error
from tierdown.workspace.lock import WriterLock, workspace_key


@pytest.fixture
def gate(scripted):
    """Holds back the answer to every task that starts with `hold`."""
    event = threading.Event()
    scripted.script(lambda request: Reply("done", gate=event if request.user_texts[0].startswith("hold") else None))
    yield event
    event.set()


def tasks(server):
    return [request.user_texts[0] for request in server.requests]


async def statuses(children):
    return [run.status for run in await asyncio.gather(*(child.wait() for child in children))]


async def test_eight_at_once_and_first_come_first_served(scripted, gate):
    async with tierdown.Runtime() as runtime:
        children = [await runtime.launch(f"hold {n}", agent="explore") for n in range(11)]
        await soon(lambda: scripted.active == 8)
        assert [child.snapshot().status for child in children] == ["running"] * 8 + ["queued"] * 3
        assert "concurrency is 8" in children[8].snapshot().waiting_for
        await children[0].cancel()
        await soon(lambda: len(scripted.requests) == 9)
        assert tasks(scripted)[8] == "hold 8"
        gate.set()
        assert await statuses(children) == ["cancelled"] + ["completed"] * 10


async def test_a_waiting_child_holds_up_none_that_could_start(scripted, gate):
    async with tierdown.Runtime(settings={"concurrency_per_model": 1}) as runtime:
        await runtime.launch("hold", agent="explore")
        waiting = await runtime.launch("same model", agent="explore")
        assert (await runtime.run("another model", agent="reviewer")).status == "completed"
        assert "concurrency_per_model" in waiting.snapshot().waiting_for


async def test_a_climb_waits_for_room_on_its_model_and_is_not_overtaken(scripted, gate):
    async with tierdown.Runtime(settings={"concurrency_per_model": 1}) as runtime:
        await runtime.launch("hold", agent="explore", model=scripted.model("anthropic-messages", "sonnet"))
        await soon(lambda: scripted.requests)
        scripted.script("GIVE UP: no")
        sonnet = scripted.model("anthropic-messages", "sonnet")
        climber = await runtime.launch("climb", agent="explore")
        later = await runtime.launch("later", agent="explore", model=sonnet)
        await soon(lambda: climber.snapshot().attempts[0].failure)
        assert not (await climber.wait(0.3)).done and len(scripted.requests) == 2
        gate.set()
        assert await statuses([climber, later]) == ["completed"] * 2
    assert [task.split()[-1] for task in tasks(scripted)] == ["hold", "climb", "climb", "later"]


async def test_a_climb_does_not_wait_for_a_dead_owners_run(scripted):
    scripted.script(Reply(silent=True), "GIVE UP: no")
    sonnet = scripted.model("anthropic-messages", "sonnet")
    with subprocess.Popen([*TIERDOWN, "run", "hold", "--model", sonnet], stderr=subprocess.DEVNULL) as owner:
        async with tierdown.Runtime(settings={"concurrency_per_model": 1}) as runtime:
            try:
                await soon(lambda: scripted.requests)
                climber = await runtime.launch("climb", agent="explore", max_time=60)
                await soon(lambda: climber.snapshot().attempts[0].failure)
            finally:
                owner.kill()
            assert (await climber.wait()).status == "completed"


async def test_the_cap_and_the_order_hold_across_owners(scripted, gate):
    settings = {"concurrency": 1}
    async with tierdown.Runtime(settings=settings) as one, tierdown.Runtime(settings=settings) as two:
        order = [(one, "hold"), (two, "b"), (one, "c"), (two, "d")]
        children = [await owner.launch(task, agent="explore") for owner, task in order]
        await soon(lambda: scripted.requests)
        gate.set()
        await statuses(children)
    assert (tasks(scripted), scripted.peak) == (["hold", "b", "c", "d"], 1)


async def test_a_local_server_gets_one_child_at_a_time(scripted, gate):
    async with tierdown.Runtime(base_url=scripted.base_url("openai-completions")) as runtime:
        children = [await runtime.launch("hold", agent="explore", model=f"local/{name}") for name in "ab"]
        await soon(lambda: scripted.requests)
        assert [child.snapshot().status for child in children] == ["running", "queued"]


async def test_a_queued_child_keeps_its_decision_and_a_failure_harms_no_sibling(scripted, home, gate):
    scripted.script(error(400))
    async with tierdown.Runtime(settings={"concurrency": 1}) as runtime:
        children = [await runtime.launch("task", agent="explore") for _ in range(2)]
        (home / "agents").mkdir()
        (home / "agents/explore.md").write_text("---\ntier: same\n---\n")
        children.append(await runtime.launch("task", agent="explore"))
        assert await statuses(children) == ["failed", "completed", "completed"]
    assert [request.model.split("-")[1] for request in scripted.requests] == ["haiku", "haiku", "opus"]


async def test_one_writer_in_a_repository_while_readers_go_on(scripted, repo, gate):
    (repo / "sub").mkdir()
    async with tierdown.Runtime() as top, tierdown.Runtime(workspace="sub") as sub:
        first = await top.launch("hold")
        second = await sub.launch("write too")
        assert (await sub.run("read", agent="explore")).status == "completed"
        assert second.snapshot().waiting_for == f"the workspace lock on {repo}, held by run {first.id}"
        gate.set()
        assert await statuses([first, second]) == ["completed"] * 2


async def test_the_lock_holds_across_homes(scripted, workspace, gate, tmp_path):
    scripted.write_models(tmp_path)
    (workspace / "inner").mkdir()
    parent = scripted.model("anthropic-messages")
    async with tierdown.Runtime() as outer, tierdown.Runtime(parent, "inner", home=tmp_path) as inner:
        await outer.launch("hold")
        await soon(lambda: scripted.requests)
        waiting = await inner.launch("write")
        assert "workspace lock" in (await waiting.wait(0.3)).waiting_for
        gate.set()
        assert (await waiting.wait()).status == "completed"


async def test_a_workspace_that_vanishes_fails_its_writer_alone(scripted, workspace):
    (workspace / "gone").mkdir()
    async with tierdown.Runtime(workspace="gone") as runtime:
        child = await runtime.launch("write")
        (workspace / "gone").rmdir()
        assert "cannot be locked" in (await child.wait()).error


@pytest.mark.parametrize(
    ("one", "other", "excluded"),
    [("a", "a", True), ("a", "a/b", True), ("a/b", "a", True), ("a", "ab", False), ("a/b", "a/c", False)],
)
def test_keys_conflict_when_one_contains_the_other(workspace, one, other, excluded):
    for name in (one, other):
        (workspace / name).mkdir(parents=True, exist_ok=True)
    (workspace / "link").symlink_to(other)
    keys = workspace_key(workspace / one), workspace_key(workspace / "link")
    first, second = WriterLock(), WriterLock()
    assert first.try_take(keys[0])
    assert conflict(*keys) == excluded == (not second.try_take(keys[1]))
    first.release()
    second.release()


needs = st.tuples(st.sampled_from("xyz"), st.sampled_from([None, None, "/a", "/a/b", "/c"]))


@given(st.lists(needs, max_size=20), st.integers(1, 5), st.sampled_from([None, 1, 2]))
def test_lanes_admit_what_a_walk_down_the_whole_queue_would(waiting, cap, pool_cap):
    claims = [Claim(ticket, str(ticket), "me", *need, cap, pool_cap) for ticket, need in enumerate(waiting)]
    expected = []
    for claim in claims:
        same_pool = sum(other.pool == claim.pool for other in expected)
        blocked = claim.lock_key and any(o.lock_key and o.lock_key[:2] == claim.lock_key[:2] for o in expected)
        if len(expected) < cap and same_pool < (pool_cap or 99) and not blocked:
            expected.append(claim)
    lanes = [[claim for claim in claims if claim.lane == lane] for lane in {claim.lane for claim in claims}]
    assert admit(lanes, Load([]), lambda _: True) == expected
