"""The ledger's runs from any process, with blocking calls."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, TypeVar

from tierdown.base.types import StrPath
from tierdown.config.places import locate
from tierdown.errors import Refused
from tierdown.ledger import batches, upkeep
from tierdown.ledger.lifecycle import POLL_SECONDS
from tierdown.ledger.records import Run, TranscriptItem
from tierdown.ledger.store import Ledger

if TYPE_CHECKING:  # `ls` and the like must not wait for these
    from tierdown.workspace.changes import Diff
    from tierdown.workspace.record import Moved, OpenRecord, Record

Result = TypeVar("Result")

CANCEL_SECONDS = 10.0
_TEXT_CHARACTERS = 1024 * 1024


def require_text(text: object, what: str) -> str:
    if not isinstance(text, str) or not text.strip():
        raise Refused("usage", f"The {what} is empty. Say what the child should do.")
    if len(text) > _TEXT_CHARACTERS:
        raise Refused("too_large", f"The {what} is over the limit of 1 MB. Put the material in a file that it names.")
    return text.encode(errors="replace").decode()


class Runs:
    """Wherever a run's id is asked for, a unique prefix is enough."""

    def __init__(self, home: StrPath | None = None, *, ledger: Ledger | None = None) -> None:
        self._home = home
        self._places = locate(home=home)
        self.ledger = ledger or Ledger(self._places.state)
        if ledger is None:
            from tierdown.hosts.hooks.upkeep import catch_up

            catch_up(home)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """A later call opens the ledger again."""
        self.ledger.close()

    def get(self, run_id: str) -> Run:
        self._mend()
        return self.ledger.get(self.ledger.full_id(run_id))

    def latest(self, limit: int | None = 50) -> list[Run]:
        """Every active run and the newest `limit` of all, newest first."""
        self._mend()
        return self.ledger.latest(limit)

    def last(self, workspace: StrPath = ".", *, with_changes: bool = False) -> Run | None:
        """The newest run in the repository or folder of `workspace`, or the newest there that changed a file."""
        from tierdown.workspace.lock import workspace_key

        self._mend()
        return self.ledger.last_in(workspace_key(workspace), with_changes=with_changes)

    def since(self, start: float = 0.0) -> Iterator[Run]:
        """Runs created from `start` (seconds since the epoch) on, oldest first."""
        return self.ledger.since(start)

    def of_batch(self, batch: str) -> list[Run]:
        """A batch's runs, oldest first."""
        self._mend()
        return self.ledger.of_batch(batches.full_id(self.ledger, batch))

    def transcript(self, run_id: str) -> list[TranscriptItem]:
        return self.ledger.transcript(self.ledger.full_id(run_id))

    def is_active(self, run_id: str) -> bool:
        return self.ledger.is_active(self.ledger.full_id(run_id))

    def wait(self, run_id: str, timeout: float | None = None) -> Run:
        """The run once it has ended, or as it stands after `timeout` seconds."""
        run_id = self.ledger.full_id(run_id)
        started = time.monotonic()
        while self.is_active(run_id) and (timeout is None or time.monotonic() - started < timeout):
            time.sleep(POLL_SECONDS)
        return self.get(run_id)

    def steer(self, run_id: str, text: str) -> None:
        """The child gets `text` before its next model call. Raises `Refused` with the code `too_late` otherwise."""
        text = require_text(text, "steer")
        run = self.get(run_id)
        self.ledger.steer(run.id, self._redact(text, run))

    def cancel(self, run_id: str, timeout: float | None = CANCEL_SECONDS) -> Run:
        """Ask the run's owner to stop it, and wait for that. A run that has ended stays as it is."""
        self.ledger.ask_to_cancel(self.ledger.full_id(run_id))
        return self.wait(run_id, timeout)

    def diff(self, run_id: str, *, deny_read: Sequence[str] | None = None) -> "Diff":
        """What a run changed, applied or held. With `deny_read` it is for a model: no denied file, key or binary."""
        from tierdown.base.path_rules import PathRules
        from tierdown.workspace import changes

        run = self._with_snapshots(run_id)
        rules = list(deny_read or ())
        if deny_read is not None and not run.host:
            rules += self.ledger.job_of(run.id).deny_read
        is_denied = PathRules(run.workspace, rules).rule_for
        found = changes.diff(self.ledger.state, run.id, is_denied=is_denied, binary=deny_read is None)
        if found is None:
            self._require_no_changes(run)
            return changes.Diff(root=run.workspace)
        return found if deny_read is None else found._replace(patch=self._redact(found.patch, run))

    def apply(self, run_id: str, *, partial: bool = False, markers: bool = False) -> Run:
        """Put a run's held changes into its workspace, around later edits.

        It is refused, and changes no file, unless it can be whole or is `partial`. What it left is in the warnings.
        With `markers`, a conflict is written into its file. The changes of a run with a branch are committed there.
        """
        return _with_notes(*self.move(run_id, "apply", partial=partial, markers=markers))

    def undo(self, run_id: str, *, partial: bool = False) -> Run:
        """Take a run's changes out of its workspace, as `apply` puts them in."""
        return _with_notes(*self.move(run_id, "undo", partial=partial))

    def move(
        self, run_id: str, action: Literal["apply", "undo"], *, partial: bool = False, markers: bool = False
    ) -> "tuple[Run, Moved]":
        """Do `apply` or `undo`, and return the run with an account of what that did."""
        from tierdown.workspace import changes
        from tierdown.workspace.lock import refuse_recursion
        from tierdown.workspace.merge import Conflict, NotWhole
        from tierdown.workspace.record import Moved, NotRecorded

        run = self._with_snapshots(run_id)
        if not run.done:
            raise Refused("still_active", f"Run {run.id} has not ended. Wait for it, or cancel it.")
        if run.branch and (partial or markers):
            raise Refused("usage", f"A commit is whole and has no markers. {_by_hand(run, action)}")
        refuse_recursion(self.ledger.state, run.project or run.workspace)
        try:
            with changes.editing(self.ledger.state, run.id, self._settled) as record:
                if not record:
                    self._require_no_changes(run)
                    moved = Moved()
                elif run.branch:
                    moved = self._move_on_the_branch(record, run, action)
                elif action == "apply" and markers:
                    moved = record.put_in_with_markers()
                elif action == "apply":
                    moved = record.put_in(partial=partial)
                else:
                    moved = record.take_out(partial=partial)
        except (Conflict, NotWhole, NotRecorded) as refusal:
            refusal.message += f" {_way_past(run, action, is_conflict=isinstance(refusal, Conflict))}"
            raise
        return self.get(run.id), moved

    def _move_on_the_branch(self, record: "OpenRecord", run: Run, action: str) -> "Moved":
        from tierdown.workspace.isolation import branch, committing

        if action == "undo":
            return committing.revert(record, branch.revert_message(run.task, run.id))
        check = self.ledger.job_of(run.id).verify if run.verified else None
        message = branch.commit_message(run.task, run.text, model=run.decision.option, check=check, run_id=run.id)
        return committing.commit_held(record, message)

    async def in_thread(self, action: Callable[["Runs"], Result]) -> Result:
        """Do `action` off the event loop, with a connection of its own."""
        import asyncio

        def act() -> Result:
            with Runs(self._home, ledger=Ledger(self.ledger.state)) as runs:
                return action(runs)

        return await asyncio.to_thread(act)

    def _with_snapshots(self, run_id: str) -> Run:
        run = self.get(run_id)
        if run.changes is None:
            raise Refused("no_snapshot", f"Run {run.id} has no snapshot, so its changes cannot be shown or undone.")
        return run

    def _require_no_changes(self, run: Run) -> None:
        if run.changes != "none":
            raise Refused("no_snapshot", f"Run {run.id} has no snapshot any more: it was removed from the disk.")

    def _mend(self) -> None:
        """Finish what a crash cut short. Most calls find nothing, and load nothing."""
        with suppress(OSError):
            if os.listdir(self.ledger.state / "snapshots/open"):
                from tierdown.workspace import changes

                changes.mend(self.ledger.state, self._settled)

    def _settled(self, record: "Record") -> None:
        self.ledger.set_changes(record.run_id, record.changes, record.files, record.commit)

    def _redact(self, text: str, run: Run) -> str:
        from tierdown.config.credentials import Credentials
        from tierdown.tools.secrets import Secrets

        secrets = Secrets(Credentials(self._places), os.environ)
        secrets.learn_project(Path(run.workspace))
        return secrets.redact(text)

    def prune(self, days: float = 30, *, dry_run: bool = False, held: bool = False) -> int:
        """Remove the runs that ended over `days` ago, and return how many they were.

        A run whose work was never applied stays, unless `held` is true.
        """
        if not days >= 0:
            raise Refused("usage", f"The age of the runs to remove must be 0 or more, not {days}.")
        from tierdown.base.temporary import remove_abandoned
        from tierdown.workspace import freeing
        from tierdown.workspace.isolation.slots import remove_idle

        before = time.time() - days * 86400
        spared = set() if held else set(self.never_applied(days))
        if dry_run:
            return len(set(self.ledger.ended_before(before)) - spared)
        for pools in {self._places.worktrees(), self._places.worktrees(self._places.cache)}:
            remove_idle(pools, days * 86400)
        remove_abandoned()
        removed = upkeep.prune(self.ledger, before, spared)
        freeing.prune(self.ledger.state, self.ledger.known_ids, before=before)
        return removed

    def never_applied(self, days: float = 0) -> list[str]:
        """The ids of the runs that ended over `days` ago and hold work that has never been in the workspace."""
        from tierdown.workspace import freeing

        self._mend()
        return sorted(freeing.never_applied(self.ledger.state, self.ledger.ended_before(time.time() - days * 86400)))


def _way_past(run: Run, action: str, *, is_conflict: bool) -> str:
    if run.branch:
        return _by_hand(run, action)
    partly = f"`tierdown {action} {run.id} --partial` does all that can be done."
    if action == "apply" and is_conflict:
        return f"{partly} With --markers in its place, the conflict is left in the file for you to settle."
    return partly


def _by_hand(run: Run, action: str) -> str:
    if action == "undo":
        return f"To settle it by hand, check out {run.branch} and use `git revert`."
    return f"To settle it by hand, check out {run.branch} and run `tierdown diff {run.id} | git apply --3way`."


def _with_notes(run: Run, moved: "Moved") -> Run:
    return replace(run, warnings=(*run.warnings, *moved.notes))
