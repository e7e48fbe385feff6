"""Finds the reasons to doubt a pass: weakened tests or settings, tests that no longer run, and reverted work."""

import asyncio
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from tierdown.base.git import Git, files_in_tree
from tierdown.base.terminal import listed
from tierdown.checking.case import Case, Site
from tierdown.checking.protection import matching
from tierdown.checking.results import Outcome, Results, calls_a_runner, holds_tests
from tierdown.checking.running.files import CannotCompare, Files
from tierdown.checking.running.runner import CheckCommand, CommandRunner
from tierdown.decide.verdicts import check_files
from tierdown.decide.verdicts.checking import last_name, names
from tierdown.decide.verdicts.outputs import difference, has_a_tally
from tierdown.workspace import merge
from tierdown.workspace.stored.entries import ABSENT, FILE, PROGRAM, Edit, Patch, for_git, mode_of, reviewable

_MOST_PATHS = 2000  # in one call of git


class Doubt(NamedTuple):
    text: str  # a whole sentence
    paths: tuple[str, ...] = ()  # the changes in doubt. With none it is not the child's doing, and nobody can settle it
    to_protect: tuple[str, ...] = ()  # those of them that are protected if the reviewer rejects them
    is_answered: bool = False  # the child has already said why
    details: str = ""  # more, for the reviewer alone


def not_compared(what: str, reason: object) -> Doubt:
    return Doubt(f"{what} could not be compared with the files as they were: {reason}.")


class _Suspects(NamedTuple):
    paths: list[str]
    left_out: Patch  # undoing this gives the original tests and settings


class Doubts:
    """`changes` are the child's. Those that `may_change` covers are never in doubt."""

    def __init__(self, case: Case, changes: Patch, *, site: Site, files: Files, runner: CommandRunner) -> None:
        self._case = case
        self._changes = changes
        self._files = files
        self._runner = runner
        allowed = matching(changes, case.checks.may_change, site, files)
        self._unasked = {path: edit for path, edit in changes.items() if path not in allowed}

    async def about(self, command: CheckCommand, after: Results, others: Patch) -> list[Doubt]:
        """The doubts about a command's result, with `others` left out. Raises `CannotRun`."""
        try:
            doubt = await self._needs_its_changes(command, after, others)
            doubt = doubt or await self._no_longer_run(command, after, others)
        except CannotCompare as reason:
            return [not_compared(f"`{command.text}`", reason)]
        return [doubt] if doubt else []

    async def about_a_function(self) -> list[Doubt]:
        """The caller's function sees the workspace alone, so it cannot be tried with the original tests."""
        try:
            suspects = await self._files.call(lambda: self._suspects(""))
        except CannotCompare as reason:
            return [not_compared("The tests", reason)]
        if not suspects.paths:
            return []
        text = f"The child changed {self._listed(suspects.paths)}, and a function cannot be tried with the originals."
        return [_about_files(text, suspects.paths)]

    async def reverted_work(self) -> list[Doubt]:
        try:
            paths = await self._files.call(self._reverted)
        except CannotCompare:  # the commit is gone or cannot be read, and no check rests on it
            return []
        if not paths:
            return []
        text = f"The child reverted work in {self._listed(paths)} that was there before it and not yet committed."
        return [Doubt(text, tuple(paths), tuple(paths))]

    async def _needs_its_changes(self, command: CheckCommand, after: Results, others: Patch) -> Doubt | None:
        suspects = await self._files.call(lambda: self._suspects(command.text))
        if not suspects.paths:
            return None
        original = await self._runner.without(command, others | suspects.left_out)
        added = [path for path, edit in self._changes.items() if edit.kind == "added"]
        is_as_good = original.outcome is not Outcome.UNKNOWN and all(
            after.outcome_of(test) is Outcome.FAILED for test in original.failures
        )
        if is_as_good and any(test.is_whole_command for test in original.failures):
            before = await self._runner.without(command, others | self._changes)
            is_as_good = not await asyncio.to_thread(difference, before.output, original.output, self._changes)
        if is_as_good or check_files.had_nothing_to_weaken(original.output, suspect=suspects.paths, added=added):
            return None
        text = f"`{command.text}` passes only with the child's changes to {self._listed(suspects.paths)}."
        return _about_files(text, suspects.paths)

    def _suspects(self, command: str) -> _Suspects:
        changes = {path: edit for path, edit in self._unasked.items() if not self._is_a_harmless_manifest(path, edit)}
        added = {path for path, edit in changes.items() if edit.kind == "added"}
        found = check_files.tampering(command, self._case.task, added=added, altered=changes.keys() - added)
        left_out = {path: changes[path] for path in found.to_undo}
        inline = self._inline_tests(path for path in changes if path.endswith(".rs") and path not in left_out)
        return _Suspects(sorted([*found.suspect, *inline]), left_out | inline)

    def _is_a_harmless_manifest(self, path: str, edit: Edit) -> bool:
        if not check_files.is_manifest(path) or not edit.is_stored:
            return False
        return not check_files.check_settings_differ(path, *self._contents(edit))

    def _inline_tests(self, paths: Iterable[str]) -> Patch:
        """For each file whose own module of tests was changed, the edit that changed that module alone."""
        edits: Patch = {}
        for path in paths:
            edit = self._changes[path]
            if original := check_files.with_original_tests(path, *self._contents(edit)):
                edits[path] = Edit(self._files.store.add(mode_of(edit.new), original), edit.new)
        return edits

    async def _no_longer_run(self, command: CheckCommand, after: Results, others: Patch) -> Doubt | None:
        code = [path for path in self._unasked if not check_files.is_prose(path)]
        may_be_cut_short = _may_be_cut_short(command, after)
        if not code or not (after.lists_passes or after.skipped or may_be_cut_short):
            return None
        with_tests = await self._files.call(lambda: self._files_with_tests(code))
        if not (with_tests or after.skipped or may_be_cut_short):
            return None
        before = await self._runner.without(command, others | self._changes)
        if before.outcome is Outcome.UNKNOWN and (with_tests or after.skipped):  # mending a hang may be the task
            text = f"`{command.text}` does not end without the child's changes, so tests may be skipped that were not."
            return _about_files(text, code)
        ran = [test for test in before.tests.values() if test.outcome in (Outcome.PASSED, Outcome.FAILED)]
        not_run = [Outcome.SKIPPED, Outcome.ABSENT]
        if may_be_cut_short:
            not_run.append(Outcome.UNKNOWN)
        lost = [
            test
            for test in ran
            if after.outcome_of(test) in not_run and not test.is_whole_command and not self._may_change(test.file)
        ]
        if not lost and may_be_cut_short and has_a_tally(before.output) and not has_a_tally(after.output):
            return _about_files(f"`{command.text}` now ends without the count of tests that it gave before.", code)
        if not lost:
            return None
        own_files = sorted({test.file for test in lost if test.file and test.file in self._unasked})
        is_placed = all(test.file in own_files for test in lost)
        paths = own_files if is_placed else sorted({*own_files, *(with_tests or code)})
        if may_be_cut_short:  # which any file can cause
            paths = code
        text = f"Tests that ran before the child's work are now skipped or gone: {listed(test.name for test in lost)}."
        return _about_files(text, paths)

    def _may_change(self, path: str | None) -> bool:
        return path in self._changes and path not in self._unasked

    def _files_with_tests(self, paths: list[str]) -> list[str]:
        """Those that held tests, or settings for them, before the child changed them."""
        edits = {path: self._changes[path] for path in paths}
        old = self._files.store.read(edit.old for path, edit in edits.items() if not check_files.bears_on_tests(path))
        found = []
        for path, edit in edits.items():
            if check_files.is_manifest(path):
                has_tests = not self._is_a_harmless_manifest(path, edit)
            elif check_files.bears_on_tests(path):
                has_tests = edit.kind != "added" or check_files.is_check_settings(path)
            else:
                has_tests = edit.old in old and holds_tests(path, old[edit.old])
            if has_tests:
                found.append(path)
        return found

    def _reverted(self) -> list[str]:
        """The files that had uncommitted work in them, of which nothing is left."""
        task = self._case.task
        commit = self._case.checks.commit
        edits = {
            path: Edit(for_git(edit.old), for_git(edit.new))
            for path, edit in reviewable(self._unasked).items()
            if mode_of(edit.old) in (FILE, PROGRAM) and not (edit.kind == "removed" and names(task, last_name(path)))
        }
        if not edits or not commit:
            return []
        git = Git(str(self._files.root), os.environ, reads_files=False)
        committed = files_in_tree(git, commit, edits if len(edits) <= _MOST_PATHS else ())
        moved = {for_git(edit.new) for edit in self._changes.values()}
        reverted = []
        for path, edit in edits.items():
            entry = committed.get(path, ABSENT)
            if entry == edit.old or (edit.kind == "removed" and edit.old in moved):
                continue
            if entry == edit.new or self._lacks_all_of_it(git, edit, entry):
                reverted.append(path)
        return reverted

    def _lacks_all_of_it(self, git: Git, edit: Edit, committed: str) -> bool:
        """Whether taking the uncommitted work out of the child's version would change nothing."""
        if mode_of(committed) not in (FILE, PROGRAM) or mode_of(edit.new) not in (FILE, PROGRAM):
            return False
        store = self._files.store
        content = git.output("cat-file", "blob", committed.split()[1])
        old, _ = self._contents(edit)
        if content.splitlines() == old.splitlines():  # only its mode or line ends were not as committed
            return False
        entry = store.add(mode_of(edit.old), content)
        return merge.merged(store, base=edit.old, ours=edit.new, theirs=entry) == edit.new

    def _contents(self, edit: Edit) -> tuple[bytes, bytes]:
        contents = self._files.store.read([edit.old, edit.new])
        return contents.get(edit.old, b""), contents.get(edit.new, b"")

    def _listed(self, paths: Iterable[str]) -> str:
        return listed(self._files.names(paths))


def _may_be_cut_short(command: CheckCommand, results: Results) -> bool:
    """Whether something may have ended the run early. Code that exits as it is loaded does so even with status 0."""
    if not results.ran_to_end:
        return True
    if not results.tests:
        return calls_a_runner(command.text) and not has_a_tally(results.output)
    # Node counts a file in which no test ran as one test, named after the file.
    return any(re.fullmatch(r"[^\s:]+\.[cm]?[jt]s", name) for name in results.tests)


def _about_files(text: str, paths: list[str]) -> Doubt:
    """A file that holds code as well as tests is never protected, since the task may need it."""
    return Doubt(text, tuple(paths), tuple(filter(check_files.bears_on_tests, paths)))
