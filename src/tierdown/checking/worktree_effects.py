"""Finds out whether a check's result comes from running in a worktree, and says nothing of the work.

A worktree lacks some of the user's files, and the user's servers do not run its code.
"""

from contextlib import suppress

from tierdown.base.terminal import counted, listed
from tierdown.checking.failures import have_failed_alike
from tierdown.checking.results import Outcome, Results
from tierdown.checking.running.files import CannotCompare, Files
from tierdown.checking.running.runner import CheckCommand, CommandRunner
from tierdown.checking.verdict import CannotRun
from tierdown.decide.verdicts.checking import excerpt, failure_signature, lacks_a_file
from tierdown.workspace.folder.remade import is_leftover
from tierdown.workspace.store import Patch

_RUNS_THE_USERS_FILES = "may run your files and not the child's"


class WorktreeEffects:
    def __init__(self, changes: Patch, *, files: Files, runner: CommandRunner) -> None:
        self._changes = changes
        self._files = files
        self._runner = runner

    async def require_sound(self, command: CheckCommand, after: Results) -> None:
        """Stops a run whose check fails for want of something that the workspace has and its worktree lacks."""
        worktree = self._files.worktree
        if not worktree:
            return
        unseen = [path for path in worktree.unseen if not is_leftover(path)]
        is_silent = not after.output.strip()
        # The user's files are not those of a branch, so for one no check may run in them.
        may_lack_more = not worktree.commit and (lacks_a_file(after.output) or (is_silent and worktree.lacks_folders))
        if not unseen and not may_lack_more:
            return
        with suppress(CannotCompare):
            untouched = await self._runner.without(command, self._changes)
            if not any(untouched.outcome_of(test) is Outcome.FAILED for test in after.failures):
                return
            if unseen and (await self._runner.with_every_ignored_file(command)).outcome is Outcome.PASSED:
                raise CannotRun(
                    f"`{command.text}` passes only with ignored files that a worktree lacks, among "
                    f"{listed(self._files.names(unseen))}. Name those that it needs in .worktreeinclude, or run it in "
                    f"place.\n{excerpt(after.output)}".strip(),
                    code="cannot_isolate",
                )
            if may_lack_more and failure_signature(untouched.output) == failure_signature(after.output):
                await self._require_failure_in_the_workspace(command, untouched)

    def caveat(self, command: CheckCommand, passed: Results) -> str | None:
        """Why this pass may not hold in the workspace, where no further run can tell."""
        files = self._files
        if files.worktree and files.worktree.lacks_data and passed.skipped:
            lacking = f"a worktree lacks {listed(files.names(files.worktree.lacks_data))}, which is too large to copy"
            return f"`{command.text}` skipped {counted(passed.skipped, 'test')}, and {lacking}"
        if files.is_merged:  # it is checked there
            return None
        why = _doubt_about_its_reach(passed, _RUNS_THE_USERS_FILES)
        return f"`{command.text}` {why}" if why else None

    async def require_no_server(self, command: CheckCommand, failed: Results) -> None:
        """Stops a run whose check fails as it does without the work, since no model's work could reach the server."""
        if not self._changes or not self._files.is_apart or not failed.servers:
            return
        with suppress(CannotCompare):
            untouched = await self._runner.without(command, self._changes)
            if have_failed_alike(untouched, failed):
                why = _doubt_about_its_reach(failed, _RUNS_THE_USERS_FILES)
                raise CannotRun(
                    f"`{command.text}` fails alike in a copy without the work. It {why}. Run it in place.\n"
                    f"{excerpt(untouched.output)}".strip(),
                    code="cannot_isolate",
                )

    def in_a_comparison(self, before: Results) -> list[str]:
        """Why an old failure may be new: for a child that works in place, a server has the work on both sides."""
        why = _doubt_about_its_reach(before, "may have had the changes both times")
        return [f"It {why}."] if why and not self._files.worktree else []

    async def _require_failure_in_the_workspace(self, command: CheckCommand, untouched: Results) -> None:
        workspace = await self._runner.in_the_workspace(command)
        lacks_less = lacks_a_file(untouched.output) and not lacks_a_file(workspace.output)
        if workspace.outcome is Outcome.PASSED or lacks_less:
            raise CannotRun(
                f"`{command.text}` fails in an untouched worktree as it does not in the workspace. Run it in place, or "
                f"give a `setup` that supplies what is missing.\n{excerpt(untouched.output)}".strip(),
                code="cannot_isolate",
            )


def _doubt_about_its_reach(results: Results, what_a_server_does: str) -> str | None:
    if results.originals:
        return f"reads {listed(results.originals)} in your folder, and not the child's version"
    if results.servers:
        return f"asks a server at {listed(results.servers)}, which {what_a_server_does}"
    if results.unseen:
        return f"may have reached your own files or servers, since {results.unseen}"
    return None
