import hashlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import tierdown
from tierdown.ledger import migrations
from tierdown.ledger.database import Database
from tierdown.testing import API_KEY, Reply, call


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_files_are_private_and_hold_no_key(scripted, workspace, tmp_path, monkeypatch):
    monkeypatch.delenv("TIERDOWN_HOME")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path))
    scripted.write_models(tmp_path)
    (workspace / ".env").write_text(f"KEY={API_KEY}\n")
    (workspace / "AGENTS.md").write_text(f"The key is {API_KEY}")
    scripted.script(call("read", path=".env"), call("bash", command="cat .env"), f"{API_KEY} " * 2000)
    done = tierdown.run(f"use {API_KEY}", parent="anthropic/claude-opus-5-5", attach=[".env"], verify="cat .env")
    assert done.status == "completed"
    assert all(API_KEY not in request.text for request in scripted.requests)
    stored = list(Path(done.result_path).parent.parent.rglob("*"))
    assert {"ledger.sqlite", f"{done.id}.md"} <= {path.name for path in stored}
    for path in stored:
        assert path.stat().st_mode & 0o077 == 0
        assert path.is_dir() or API_KEY.encode() not in path.read_bytes()


def test_each_turn_is_stored_before_the_next_call(scripted, home):
    seen = []

    def answer(request):
        with tierdown.Runs(home) as runs:
            (run,) = runs.latest()
            seen.append((run.attempts[0].turns, [entry.role for entry in runs.transcript(run.id)]))
        return "done" if request.turn else call("ls")

    scripted.script(answer)
    tierdown.run("task")
    assert seen == [(0, ["user"]), (1, ["user", "tool_call", "tool_result"])]


def test_a_newer_ledger_is_refused_untouched(scripted, home):
    with closing(sqlite3.connect(home / "ledger.sqlite")) as newer:
        newer.execute("PRAGMA user_version = 999")
    before = digest(home / "ledger.sqlite")
    with pytest.raises(tierdown.Refused, match="Upgrade tierdown"):
        tierdown.run("task")
    assert digest(home / "ledger.sqlite") == before and not scripted.requests


def test_a_damaged_ledger_is_named_and_kept(home):
    (home / "ledger.sqlite").write_text("not a database, at some length" * 50)
    with pytest.raises(tierdown.TierdownError, match=r"ledger\.sqlite cannot be used"):
        tierdown.Runs().latest()
    assert (home / "ledger.sqlite").read_text().startswith("not a database")


def test_migrations_apply_in_order_and_a_failing_one_changes_nothing(scripted, home, monkeypatch):
    done = tierdown.run("task")
    released = migrations.MIGRATIONS
    add = "ALTER TABLE runs ADD COLUMN later TEXT"
    monkeypatch.setattr(migrations, "MIGRATIONS", (*released, (add, "NOT SQL")))
    with pytest.raises(tierdown.TierdownError):
        Database(home)
    monkeypatch.setattr(migrations, "MIGRATIONS", (*released, (add,), ("UPDATE runs SET later = id",)))
    db = Database(home)
    assert (db.value("PRAGMA user_version"), db.value("SELECT later FROM runs")) == (len(released) + 2, done.id)


def test_many_openers_of_a_new_ledger(home):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda _: tierdown.Runs().latest(), range(8))) == [[]] * 8


async def test_prune_removes_old_runs_whole_and_keeps_active_ones(scripted):
    scripted.script("x" * 20_000, Reply(silent=True))
    async with tierdown.Runtime() as runtime:
        old = await runtime.run("old")
        active = await runtime.launch("active")
        runs = runtime.runs
        assert (runs.prune(1), runs.prune(0, dry_run=True), len(runs.latest())) == (0, 1, 2)
        assert runs.prune(0) == 1
        assert [run.id for run in runs.latest()] == [active.id]
    assert not Path(old.result_path).exists()
    assert runs.prune(0) == 1
    for table in ("jobs", "attempts", "messages", "transcript"):
        assert runs.ledger.db.value(f"SELECT count(*) FROM {table}") == 0


async def test_an_id_prefix_must_be_unique(scripted):
    async with tierdown.Runtime(settings={"budget_launches": 1}) as runtime:
        ids = [(await runtime.launch("task")).id for _ in range(17)]
        shared = max("0123456789abcdef", key=lambda digit: sum(each[0] == digit for each in ids))
        assert runtime.child(ids[3][:8].upper()).id == ids[3]
        for prefix, code in (
            (shared, "ambiguous_run"),
            ("zz", "unknown_run"),
            ("%", "unknown_run"),
            ("", "unknown_run"),
        ):
            with pytest.raises(tierdown.Refused) as refusal:
                runtime.child(prefix)
            assert refusal.value.code == code
