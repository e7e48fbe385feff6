"""Lands the work that has passed in a worktree, and has the same child repair it where it no longer fits.

A run holds the turn to merge from its first look at the newer files until it has landed or given up. So a repair is
made on files that no sibling changes meanwhile, and it is never needed twice for one cause. A repair is no new attempt.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple

from tierdown.base.terminal import listed
from tierdown.checking.verdict import Verdict
from tierdown.decide.verdicts import answers
from tierdown.decide.verdicts.checking import excerpt
from tierdown.errors import TierdownError
from tierdown.ledger.records import Failure
from tierdown.runtime import prompts
from tierdown.runtime.attempt.judging import Judging
from tierdown.runtime.attempt.workplace import Workplace
from tierdown.runtime.calls.conversation import AttemptFailed
from tierdown.runtime.context import RunContext
from tierdown.workspace.isolation.branch import commit_message
from tierdown.workspace.merge import Conflict
from tierdown.workspace.work import Work

_REPAIRS = 2


class LandingOutcome(NamedTuple):
    """How it stands with the work. With no `failure`, the verdict is the last word."""

    verdict: Verdict
    failure: Failure | None = None
    evidence: str = ""
    conflicts: Sequence[str] = ()  # the paths in which the work conflicts with the newer files


class Landing:
    """`ask` sends the child that did the work one more message, and returns its answer."""

    def __init__(
        self, context: RunContext, workplace: Workplace, judging: Judging, ask: Callable[[str], Awaitable[str]]
    ) -> None:
        assert workplace.work
        self._context = context
        self._workplace = workplace
        self._judging = judging
        self._ask = ask
        self._work: Work = workplace.work
        self._marked: set[str] = set()
        self._left_out: set[str] = set()  # conflicts that no markers could show, which the child must do again

    async def land(self, passed: Verdict, answer: str) -> LandingOutcome:
        outcome = await self._without_the_unmergeable(passed)
        record = self._work.record
        if outcome.verdict.outcome == "passed":
            outcome = await self._with_the_users_ignored_files(outcome.verdict)
        if outcome.verdict.outcome != "passed" or self._context.job.hold or not (record.held or record.incomplete):
            return outcome
        async with self._workplace.turn_to_merge():
            outcome = await self._merge(outcome.verdict, answer)
            for _ in range(_REPAIRS):
                if outcome.failure is None:
                    break
                try:
                    outcome = await self._repair(outcome, passed, answer)
                except AttemptFailed as failed:
                    return outcome._replace(evidence=f"{outcome.evidence}\nIt did not repair that: {failed.evidence}")
                if outcome.verdict.outcome == "passed" and outcome.failure is None:
                    outcome = await self._merge(outcome.verdict, answer)
        return outcome

    async def _without_the_unmergeable(self, passed: Verdict) -> LandingOutcome:
        """A pass in a worktree must hold in the workspace, so one that may rest on what stays behind is tried again."""
        workplace = self._workplace
        work = self._work
        if not passed.commands:
            return LandingOutcome(passed)
        apart = await workplace.set_apart()
        if not apart.paths:
            return LandingOutcome(passed)
        await workplace.leave_only_what_merges(apart.clashes)
        verdict = await self._judging.on_newer_files(passed)
        if verdict.outcome != "failed":
            return LandingOutcome(verdict)
        names = listed(work.record.names(apart.paths))
        why = f"The check passes only with the child's changes to {names}, which cannot be merged."
        if apart.clashes and not work.branch:
            raise TierdownError("cannot_isolate", f"{why} Run it in place, or name them in .worktreeinclude.")
        if apart.has_commits and not apart.folders and not apart.clashes:
            raise TierdownError("cannot_isolate", f"{why} Run it in place, where its commits and tags stay.")
        if work.has_changed_dependencies() and not self._context.job.setup:
            raise TierdownError("cannot_isolate", f"{why} Run it in place, or give a `setup` that installs them.")
        return self._failed_after_all(verdict, f"{why} They are undone, and now it fails:")

    async def _with_the_users_ignored_files(self, passed: Verdict) -> LandingOutcome:
        """A pass may also rest on what the worktree lacks, as when a test skips itself for want of its data."""
        work = self._work
        assert work.worktree
        lacking = work.worktree.lacking_files()
        if not passed.commands or not lacking or not work.record.held:
            return LandingOutcome(passed)
        await self._workplace.leave_only_what_merges(lacking)
        verdict = await self._judging.on_newer_files(passed)
        if verdict.outcome != "failed":
            return LandingOutcome(verdict)
        why = f"The check passed only without the project's ignored files, among {listed(work.record.names(lacking))}."
        return self._failed_after_all(verdict, f"{why} They are there now, and it fails:")

    def _failed_after_all(self, verdict: Verdict, why: str) -> LandingOutcome:
        self._context.journal.set(sealed=False)
        return LandingOutcome(verdict._replace(is_telling=True), "check_failed", f"{why}\n{verdict.evidence}")

    async def _merge(self, verdict: Verdict, answer: str, *, is_first_try: bool = True) -> LandingOutcome:
        """Merge the work if it fits the files as they are now, and still passes on them."""
        workplace = self._workplace
        work = self._work
        try:
            if verdict.commands and (newer := await workplace.newer_files()):
                clashes = (await workplace.set_apart()).clashes
                await workplace.call(work.require_no_conflict)
                await workplace.leave_only_what_merges(clashes, newer)
                verdict = await self._judging.on_newer_files(verdict)
            if verdict.outcome == "passed":
                await workplace.merge_in(self._commit_message(verdict, answer))
        except Conflict as conflict:
            evidence = f"The same lines of {listed(work.record.names(conflict.paths))} were changed meanwhile."
            return LandingOutcome(verdict, "conflict", evidence, conflict.paths)
        if verdict.outcome != "passed" or not verdict.commands or work.branch:
            return _after_a_check(verdict)
        objection = await self._confirm_the_merge(verdict)
        if objection is None:
            return LandingOutcome(verdict)
        if is_first_try and work.record.held:  # it may be flaky, or trip over what it has made, as `mkdir out` does
            await workplace.leave_only_what_merges(())
            return await self._merge(verdict, answer, is_first_try=False)
        why = "The check passed before the merge and not after it, so it may test your folder, as through a server."
        raise TierdownError("cannot_isolate", f"{why} Run it in place.\n{objection}".strip())

    async def _confirm_the_merge(self, passed: Verdict) -> str | None:
        """A check that reaches the user's files, as through their server, sees the work only once it is merged.

        Unless it passes as it did before, the merge is taken back, and this returns what the check said.
        """
        is_confirmed = False
        try:
            verdict = await self._judging.on_newer_files(passed)
            is_confirmed = _is_no_worse(verdict, passed)
        finally:
            if not is_confirmed:
                await self._workplace.take_the_merge_back()
        return None if is_confirmed else verdict.evidence or "\n".join(verdict.notes)

    def _commit_message(self, passed: Verdict, answer: str) -> str:
        context = self._context
        decision, _ = context.journal.standing(context.job)
        if decision.finisher and context.journal.finishers_turns() is not None:
            decision = decision.finisher
        check = " && ".join(passed.commands) if passed.is_verified else None
        message = commit_message(context.job.task, answer, model=decision.option, check=check, run_id=context.run_id)
        return context.services.redact(message)

    async def _repair(self, misfit: LandingOutcome, passed: Verdict, answer: str) -> LandingOutcome:
        """Show the child what does not fit, and judge its repair. Raises `AttemptFailed` if it makes none."""
        workplace = self._workplace
        work = self._work
        await workplace.call(work.begin_repair)
        details = await self._put_in_markers(misfit.conflicts) if misfit.conflicts else ""
        self._context.notice(f"repairing: {misfit.evidence}")
        reply = await self._ask(prompts.repair_a_conflict(misfit.evidence, workplace.out_of(details)))
        if reason := answers.give_up_reason(reply) or answers.question(reply):
            raise AttemptFailed("gave_up", excerpt(reason))
        await workplace.patch()
        if marked := await workplace.call(partial(work.with_markers_left, self._marked)):
            evidence = f"The markers of a conflict are still in {listed(work.record.names(marked))}."
            return LandingOutcome(passed, "conflict", evidence)
        verdict = await self._judging.on_newer_files(passed)
        if verdict.outcome == "passed":
            verdict = (await self._without_the_unmergeable(verdict)).verdict
        lacking = self._left_out - work.record.held.keys()
        if verdict.outcome == "passed" and lacking and not verdict.is_verified:
            evidence = f"The work lacks its change to {listed(work.record.names(lacking))}, which conflicts."
            return LandingOutcome(verdict, "conflict", evidence)
        if verdict.outcome == "passed" and self._context.job.review:
            review = await self._judging.review_work(answer)
            if not review.is_accepted:
                return LandingOutcome(
                    verdict, "conflict", f"The reviewer rejected the repaired work:\n{excerpt(review.text)}"
                )
        return _after_a_check(verdict)

    async def _put_in_markers(self, conflicts: Sequence[str]) -> str:
        """Make the worktree the newer files with the work in them. Returns the conflicts, for the child to read."""
        workplace = self._workplace
        work = self._work
        clashes = (await workplace.set_apart()).clashes
        newer = await workplace.call(work.snapshot, can_stop=True)
        is_denied = workplace.toolbox.space.denied.rule_for
        marked, shown = await workplace.call(partial(work.mark_conflicts, newer, conflicts, is_denied))
        await workplace.start_from_the_workspace(marked.patch, newer, clashes)
        self._marked.update(marked.with_markers)
        self._left_out.update(marked.left_out)
        if marked.left_out:
            names = listed(work.record.names(marked.left_out))
            self._context.warn(f"Its first change to {names} conflicted, and could not be merged. It was asked again.")
        return shown


def _is_no_worse(verdict: Verdict, passed: Verdict) -> bool:
    """Through a server, a comparison sees the merged work on both sides. So a new failure looks like an old one."""
    has_begun_to_fail = bool(verdict.still_failing - passed.still_failing)
    return verdict.outcome == "passed" and verdict.is_verified >= passed.is_verified and not has_begun_to_fail


def _after_a_check(verdict: Verdict) -> LandingOutcome:
    if verdict.outcome != "failed":
        return LandingOutcome(verdict)
    evidence = f"Merged with what changed meanwhile, the work fails its check:\n{verdict.evidence}"
    return LandingOutcome(verdict, "conflict", evidence)
