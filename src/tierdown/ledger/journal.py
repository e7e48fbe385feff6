"""What an owner writes about one run while it works: attempts, history, transcript and spend.

A journal reads its run's row and attempts once, and keeps them as it writes. So the run needs nothing back from the
ledger, and its answer and bill are at hand even if the ledger has failed meanwhile.
"""

import json
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from tierdown.base.tokens import Usage
from tierdown.decide.decision import Decision
from tierdown.decide.models.pricing import cost_of, is_priced
from tierdown.ledger import rows
from tierdown.ledger.database import open_private
from tierdown.ledger.job import Job
from tierdown.ledger.lifecycle import move_statement
from tierdown.ledger.records import Ending, Failure, Run
from tierdown.ledger.statements import Statement, insert, update
from tierdown.ledger.writer import Writer

_TOKENS = ("input", "output", "cache_read", "cache_write")
_MOST_WARNINGS = 20
# Hosts cut a tool's output at about 20 KB, and the note and the bill must fit beside the text.
_RESULT_BYTES = 16_000


class Journal:
    """Writes go to the run's latest attempt."""

    def __init__(self, writer: Writer, run_id: str) -> None:
        self._writer = writer
        self.run_id = run_id
        self._row = dict(next(writer.db.rows(f"{rows.RUNS} WHERE id = ?", (run_id,))))
        self.seq: int = self._row["seq"]
        self._attempts = [dict(row) for row in writer.db.rows(rows.ATTEMPTS, (self.seq,))]
        self._columns_set: set[str] = set()
        self._history: tuple[str, ...] | None = None  # read at its first use
        self._delivered: dict[int, str] = {}  # the steers that this journal has delivered

    @property
    def attempt(self) -> int:
        return len(self._attempts)

    def step(self) -> AbstractContextManager[None]:
        """The writes inside it are stored all together or not at all. Never held across an await."""
        return self._writer.step()

    # The run

    def get(self, column: str) -> Any:
        return self._row[column]

    def set(self, **columns: object) -> None:
        """Set columns of the run's row. Its status moves only through `lifecycle`."""
        self._remember(**columns)
        self._writer.execute(*update("runs", columns, seq=self.seq))

    def _remember(self, **columns: object) -> None:
        self._row.update(columns)
        self._columns_set.update(columns)

    def set_text(self, text: str) -> None:
        self.set(text=cut(text))

    def set_action(self, action: str) -> None:
        self.set(last_action=action)

    def files(self) -> list[str]:
        return list(json.loads(self.get("files_changed")))

    def set_changes(self, changes: str, files: Sequence[str]) -> None:
        self.set(changes=changes, files_changed=json.dumps(files))

    def warn(self, warning: str) -> bool:
        """False if the run has this warning already."""
        if warning in json.loads(self.get("warnings")):
            return False
        self.set(warnings=self._warnings_with(warning))
        return True

    def _warnings_with(self, warning: str) -> str:
        known = [each for each in json.loads(self.get("warnings")) if each != warning]
        return json.dumps([*known[: _MOST_WARNINGS - 1], warning])

    def replace_job(self, job: Job) -> None:
        self._writer.execute("UPDATE jobs SET job = ? WHERE run = ?", (json.dumps(job.to_json()), self.seq))

    def for_reviewer(self) -> "Journal":
        return _ReviewersJournal(self)

    # Its attempts

    def open_attempt(self, job: Job, decision: Decision, handover: str = "") -> None:
        cost, at_parent = self._costs(job, decision, Usage())
        attempt = {
            "run": self.seq,
            "number": self.attempt + 1,
            **dict.fromkeys((*_TOKENS, "turns"), 0),
            "cost": cost,
            "cost_at_parent": at_parent,
            "review_cost": 0.0,
            "lead_turns": None,
            "lead_cost": None,
            "failure": None,
            "error": None,
            "decision": json.dumps(decision.to_json()),
            "handover": handover,
        }
        self._attempts.append(attempt)
        self._history = ()
        self._writer.execute(*insert("attempts", attempt, or_replace=True))

    def replace_plan(self, job: Job) -> None:
        """Before the first call: the job's decision is another one."""
        with self.step():
            self._writer.execute("DELETE FROM attempts WHERE run = ?", (self.seq,))
            self._attempts.clear()
            self.open_attempt(job, job.decision)

    def set_in_attempt(self, **columns: object) -> None:
        self._attempts[-1].update(columns)
        self._writer.execute(*update("attempts", columns, run=self.seq, number=self.attempt))

    def standing(self, job: Job) -> tuple[Decision, int]:
        """This attempt's decision, and how many turns it has had."""
        attempt = self._attempts[-1]
        if self.attempt == 1:
            return job.decision, attempt["turns"]
        return Decision.from_json(json.loads(attempt["decision"])), attempt["turns"]

    def has_model_calls(self) -> bool:
        return self.attempt > 1 or self._attempts[-1]["turns"] > 0

    def handover(self) -> str:
        """What this attempt is told about the one before it."""
        return str(self._attempts[-1]["handover"])

    def finishers_turns(self) -> int | None:
        """Under `lead`, how many turns the finisher has had. None until it takes over."""
        attempt = self._attempts[-1]
        if attempt["lead_turns"] is None:
            return None
        return int(attempt["turns"] - attempt["lead_turns"])

    def hand_to_finisher(self, job: Job, finisher: Decision) -> None:
        """From now on the attempt's calls are the finisher's. If it has no price, the attempt's cost is unknown."""
        attempt = self._attempts[-1]
        cost = attempt["cost"] if is_priced(job.models[finisher.model]) else None
        self.set_in_attempt(lead_turns=attempt["turns"], lead_cost=attempt["cost"], cost=cost)

    def take_back_from_finisher(self) -> None:
        attempt = self._attempts[-1]
        cost = attempt["lead_cost"] if attempt["cost"] is None else attempt["cost"]
        self.set_in_attempt(lead_turns=None, lead_cost=None, cost=cost)

    def judge(self, failure: Failure | None, error: str | None) -> None:
        self.set_in_attempt(failure=failure, error=error)

    def spend(
        self, job: Job, decision: Decision, usage: Usage, turns: int, *, billed: float | None = None
    ) -> float | None:
        """Add one call's tokens, and return their cost: what was `billed`, else the list price, else None."""
        cost, at_parent = self._costs(job, decision, usage)
        if billed is not None:
            cost = billed
        before = self._attempts[-1]
        totals = {name: before[name] + getattr(usage, name) for name in _TOKENS}
        totals["turns"] = before["turns"] + turns
        if cost is not None:
            totals["cost"] = (before["cost"] or before["lead_cost"] or 0.0) + cost
        if at_parent is not None and before["cost_at_parent"] is not None:
            totals["cost_at_parent"] = before["cost_at_parent"] + at_parent
        with self.step():
            self.set_in_attempt(**totals)
            if cost:
                self._writer.add_to_the_day(cost)
        return cost

    def _costs(self, job: Job, decision: Decision, usage: Usage) -> tuple[float | None, float | None]:
        parent = job.models.get(decision.parent.model) if decision.parent else None
        at_parent = usage
        if self._attempts and self.finishers_turns() == 0:  # the parent would have read this prompt from its cache
            at_parent = Usage(output=usage.output, cache_read=usage.prompt)
        return cost_of(job.models[decision.model], usage), cost_of(parent, at_parent)

    # The conversation

    def history(self) -> tuple[str, ...]:
        if self._history is None:
            sql = "SELECT body FROM messages WHERE run = ? AND attempt = ? ORDER BY seq"
            self._history = tuple(row[0] for row in self._writer.db.rows(sql, (self.seq, self.attempt)))
        return self._history

    def save(self, messages: Iterable[str], replace: bool = False) -> None:
        new = tuple(messages)
        self._history = new if replace else (*self.history(), *new)
        if self._writer.dropped_by:
            return  # a history with a gap could not be resumed, so it stops here until the ending stores it whole
        with self.step():
            for statement in self._history_statements(new, replace=replace):
                self._writer.execute(*statement)

    def _history_statements(self, messages: Sequence[str], *, replace: bool) -> list[Statement]:
        where = (self.seq, self.attempt)
        statements: list[Statement] = []
        if replace:
            statements.append(("DELETE FROM messages WHERE run = ? AND attempt = ?", where))
        return statements + [("INSERT INTO messages VALUES (NULL, ?, ?, ?)", (*where, body)) for body in messages]

    def log(self, role: str, text: str, name: str | None = None) -> None:
        sql = "INSERT INTO transcript VALUES (NULL, ?, ?, ?, ?, ?)"
        self._writer.execute(sql, (self.seq, self.attempt, role, name, text))

    def log_check(self, text: str, *, passed: bool) -> None:
        """The item's name is the check's outcome."""
        outcome = "passed" if passed else "failed"
        self.log("check", text or outcome, outcome)

    # Steers

    def steers(self, *, delivered: bool) -> dict[int, str]:
        sql = "SELECT seq, text FROM steers WHERE run = ? AND delivered = ? ORDER BY seq"
        stored = {row["seq"]: row["text"] for row in self._writer.news(sql, (self.seq, delivered))}
        if delivered:
            return stored | self._delivered
        return {seq: text for seq, text in stored.items() if seq not in self._delivered}

    def deliver(self, steers: dict[int, str]) -> None:
        self._delivered.update(steers)
        if self._writer.dropped_by:
            return  # as the history that holds them
        for seq in steers:
            self._writer.execute("UPDATE steers SET delivered = 1 WHERE seq = ?", (seq,))

    def seal(self) -> bool:
        """Take no more steers, unless one is waiting. One statement, so none can slip in between."""
        waiting = "SELECT 1 FROM steers WHERE run = runs.seq AND NOT delivered"
        self._writer.execute(f"UPDATE runs SET sealed = 1 WHERE seq = ? AND NOT EXISTS ({waiting})", (self.seq,))
        return not self.steers(delivered=False)

    def forget_late_steers(self) -> None:
        """A resume delivers them after all."""
        late = set(map(_late_steer_warning, self.steers(delivered=False).values()))
        self.set(warnings=json.dumps([warning for warning in json.loads(self.get("warnings")) if warning not in late]))

    # The ending

    def finish(self, ending: Ending) -> None:
        """Store how the run ended. If that raises, `as_run` has the ending, and `store_ending` can try again."""
        self._row["status"] = ending.status
        self._remember(
            error=ending.error,
            error_code=ending.error_code,
            output=json.dumps(ending.output),
            reset_at=ending.reset_at,
            ended_at=time.time(),
            sealed=True,
        )
        if ending.verified is not None or ending.status == "completed":
            self._remember(verified=ending.verified)
        self._keep_answer(ending.text)
        self.store_ending()

    def _keep_answer(self, answer: str) -> None:
        """A long answer goes to a file, and the row holds its start."""
        self._remember(text=answer, result_file=None)
        start = cut(answer)
        if len(start) == len(answer):
            return
        path = self._writer.db.state / result_file(self.run_id)
        try:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            with open(path, "w", encoding="utf-8", errors="replace", opener=open_private) as whole:
                whole.write(answer)
        except OSError as error:
            warning = f"The answer is long, and is given whole since {path} cannot be written: {error.strerror}."
            self._remember(warnings=self._warnings_with(warning))
            return
        text = f"{start}\n\n[Cut after {len(start):,} of {len(answer):,} characters. The whole is in {path}]"
        self._remember(text=text, result_file=result_file(self.run_id))

    def store_ending(self) -> None:
        """One transaction, so that every steer is either refused or reported. A run that has ended stays as it is."""
        db = self._writer.db
        with self._writer.transaction():
            for text in self.steers(delivered=False).values():
                self._remember(warnings=self._warnings_with(_late_steer_warning(text)))
            if fault := self._writer.dropped_by:
                self._remember(warnings=self._warnings_with(f"This run's transcript has gaps. {fault}"))
            columns = {name: self._row[name] for name in sorted(self._columns_set)}
            has_moved = db.execute(*move_statement(self.run_id, self._row["status"], columns)).rowcount
            if has_moved and fault:
                self._store_the_bill_and_history()

    def _store_the_bill_and_history(self) -> None:
        db = self._writer.db
        for attempt in self._attempts:
            db.execute(*insert("attempts", attempt, or_replace=True))
        for statement in self._history_statements(self.history(), replace=True):
            db.execute(*statement)
        for seq in self._delivered:
            db.execute("UPDATE steers SET delivered = 1 WHERE seq = ?", (seq,))

    def as_run(self) -> Run:
        return rows.run(self._row, self._attempts, self._writer.db.state)


class _ReviewersJournal(Journal):
    """A reviewer's spend and transcript go to the attempt that it reviews. Its history is not kept."""

    def __init__(self, journal: Journal) -> None:
        vars(self).update(vars(journal))  # the same row and attempts, which either journal may change
        self._history = ()

    def spend(
        self, job: Job, decision: Decision, usage: Usage, turns: int, *, billed: float | None = None
    ) -> float | None:
        is_unpriced = self._attempts[-1]["cost"] is None
        with self.step():
            cost = super().spend(job, decision, usage, turns, billed=billed)
            if is_unpriced:  # the review alone must not pass for the cost of the whole attempt
                self.set_in_attempt(cost=None)
            self.set_in_attempt(review_cost=self._attempts[-1]["review_cost"] + (cost or 0))
        return cost

    def _costs(self, job: Job, decision: Decision, usage: Usage) -> tuple[float | None, float | None]:
        return cost_of(job.models[decision.model], usage), 0.0  # the parent alone would have needed no review

    def save(self, messages: Iterable[str], replace: bool = False) -> None:
        earlier = () if replace else self.history()
        self._history = (*earlier, *messages)

    def log(self, role: str, text: str, name: str | None = None) -> None:
        if role != "user":  # which is the diff
            super().log(role, text, f"{name} (reviewer)" if name else "(reviewer)")

    def handover(self) -> str:
        return ""

    def steers(self, *, delivered: bool) -> dict[int, str]:
        return {}

    def set_text(self, text: str) -> None:
        """The run's text stays the child's."""


def _late_steer_warning(steer: str) -> str:
    return f"A steer came too late, and reaches the child only if the run is resumed: {steer[:200]}"


def cut(text: str) -> str:
    """The start of an answer that a host will show whole."""
    return text[:_RESULT_BYTES].encode(errors="replace")[:_RESULT_BYTES].decode(errors="ignore")


def result_file(run_id: str) -> str:
    return f"results/{run_id}.md"
