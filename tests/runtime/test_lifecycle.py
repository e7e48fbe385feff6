"""A seeded state machine over the real ledger and real owner locks."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, rule

from tests.decide.deciding import decided, model
from tierdown.errors import Refused
from tierdown.ledger.job import Job, Limits
from tierdown.ledger.owners import OwnerLock
from tierdown.ledger.records import Ending
from tierdown.ledger.store import Ledger

JOB = Job("task", decided("m", ["m"]), {"p/m": model("m")}, "native", "/w", "/w", "", "task", Limits(1, 1))
CAPS = ("p/m", 8, None)
ACTIVE = ("queued", "running")


class Lifecycle(RuleBasedStateMachine):
    runs = Bundle("runs")
    owner_numbers = st.integers(0, 1)

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.ledger, self.reader = Ledger(Path(self.folder.name)), Ledger(Path(self.folder.name))
        self.owners = [OwnerLock.create(self.ledger.state) for _ in range(2)]
        self.status, self.owner, self.waiting, self.sealed = {}, {}, {}, set()

    def teardown(self):
        for owner in self.owners:
            owner.release()
        self.ledger.close()
        self.reader.close()
        self.folder.cleanup()

    @rule(target=runs, owner=owner_numbers)
    def launch(self, owner):
        run = self.ledger.enqueue(JOB, self.owners[owner].id, CAPS)
        self.status[run], self.owner[run], self.waiting[run] = "queued", owner, []
        return run

    @rule(run=runs)
    def start(self, run):
        assert self.ledger.move(run, "running") == (self.status[run] == "queued")
        if self.status[run] == "queued":
            self.status[run] = "running"

    @rule(run=runs, status=st.sampled_from(["completed", "failed", "cancelled", "limit"]))
    def end(self, run, status):
        self.ledger.journal(run).finish(Ending(status))
        if self.status[run] == "running" or (self.status[run] == "queued" and status != "completed"):
            self.status[run] = status
            assert bool(self.waiting[run]) <= any("too late" in w for w in self.ledger.get(run).warnings)

    @rule(run=runs)
    def steer(self, run):
        if self.status[run] in ACTIVE and run not in self.sealed:
            self.reader.steer(run, "steer")
            self.waiting[run].append("steer")
        else:
            with pytest.raises(Refused, match="too late"):
                self.reader.steer(run, "steer")

    @rule(run=runs)
    def deliver(self, run):
        journal = self.ledger.journal(run)
        journal.deliver(journal.steers(delivered=False))
        self.waiting[run] = []

    @rule(run=runs)
    def seal(self, run):
        assert self.ledger.journal(run).seal() == (not self.waiting[run])
        if not self.waiting[run]:
            self.sealed.add(run)

    @rule(owner=owner_numbers)
    def crash(self, owner):
        os.close(self.owners[owner].descriptor)
        self.owners[owner] = OwnerLock.create(self.ledger.state)
        for run, status in self.status.items():
            if self.owner[run] == owner and status in ACTIVE:
                self.status[run] = "interrupted"

    @rule(run=runs, owner=owner_numbers)
    def resume(self, run, owner):
        if self.status[run] in ACTIVE:
            with pytest.raises(Refused, match="live owner"):
                self.ledger.requeue(run, JOB, text="again", owner=self.owners[owner].id, caps=CAPS)
            return
        self.ledger.requeue(run, JOB, text="again", owner=self.owners[owner].id, caps=CAPS)
        self.status[run], self.owner[run] = "queued", owner
        self.waiting[run].append("again")
        self.sealed.discard(run)

    @invariant()
    def another_process_reads_the_same(self):
        assert {run.id: run.status for run in self.reader.latest(None)} == self.status
        for run, texts in self.waiting.items():
            assert list(self.reader.journal(run).steers(delivered=False).values()) == texts


TestLifecycle = Lifecycle.TestCase
TestLifecycle.settings = settings(max_examples=40, stateful_step_count=30)
