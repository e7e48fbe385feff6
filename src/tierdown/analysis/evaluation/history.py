"""Tasks from a repository's history, kept in a file that the user can edit.

A commit's message rarely says enough: its tests need names and wordings that no model could guess. So the parent's
model reads the diff and the tests, and writes a task that gives those and not the solution.
"""

import hashlib
import json
import os
from contextlib import aclosing

from tierdown.analysis.evaluation import commits, task_file
from tierdown.analysis.evaluation.bench import Approach, Bench
from tierdown.analysis.evaluation.commits import Commit
from tierdown.analysis.evaluation.mining import ALIKE_TO_STOP, Miner
from tierdown.api.agent import Agent
from tierdown.base.git import Git, nul_split
from tierdown.base.path_rules import PathRules
from tierdown.base.terminal import one_line
from tierdown.base.types import Json
from tierdown.config.files import read_text
from tierdown.config.task_files import MAX_BYTES
from tierdown.errors import Refused, TierdownError
from tierdown.ledger.cost import dollars
from tierdown.runtime import prompts

_DIFF_CHARACTERS = 60_000  # of the source, and as many of the tests
_TELLING_LINE = 30  # characters from which a line of the solution cannot be in a task by chance
_WRITER = Agent(
    "task-writer",
    tools=[],
    prompt="""\
You turn a commit into a task for a programmer who has the repository as it was before that commit. Hidden tests \
will judge their work. They see neither the commit nor those tests.

Write the task as a good issue would:
- Say what is wrong or missing, and how the program must behave afterwards, in every case that the tests try.
- Give exactly each name that the tests rely on and that cannot be guessed: new modules, functions, classes, \
parameters and flags, and the wording of any message or output that is compared.
- Do not give the solution. Quote no line of the source change, and do not say how to make it or which lines to edit.
- Do not mention the commit, the diff or the tests.

Answer with the task alone.""",
)


class HistoryTasks:
    """The tasks of one workspace and test command. Those already in `file` stay as the user has left them."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._wanted = bench.request.from_git or 0
        self._candidates = commits.recent(bench.workspace, self._wanted)
        key = hashlib.sha256(os.fsencode(f"{bench.workspace}\0{bench.request.test}")).hexdigest()[:12]
        folder = bench.router.places.state / "evals" / key
        self.file = folder / "tasks.jsonl"
        self._miner = Miner(bench, folder / "commits.json")
        self._unwritten: list[Commit] = []

    def tests_of(self, commit_id: str) -> tuple[str, ...]:
        """The test files that a recent commit changed."""
        return next((commit.tests for commit in self._candidates if commit.id == commit_id), ())

    async def find(self) -> None:
        """Give the bench its tasks, with no model call. One that is not yet written has its commit's message."""
        tasks = self._written()
        if len(tasks) < self._wanted:
            await self._mine(self._wanted - len(tasks), {fields.get("commit") for fields in tasks.values()})
        for line, commit in enumerate(self._unwritten, max(tasks, default=0) + 1):
            tasks[line] = self._line(commit, commit.message)
        self._require_some(len(tasks))
        self._bench.use(tasks, str(self.file))

    def _written(self) -> dict[int, Json]:
        if not self.file.exists() or not read_text(self.file, MAX_BYTES).strip():
            return {}
        return dict(list(task_file.read(str(self.file)).items())[: self._wanted])

    async def _mine(self, missing: int, in_the_file: set[str | None]) -> None:
        # A task that was written and is not in the file was removed by the user, unless the whole file was.
        removed = {name for name, each in self._miner.findings.items() if each.is_written and self.file.exists()}
        candidates = [commit for commit in self._candidates if commit.id not in in_the_file | removed]
        async with aclosing(self._miner.sound_commits(candidates)) as sound:
            async for commit in sound:
                self._unwritten.append(commit)
                if len(self._unwritten) == missing:
                    return

    def _require_some(self, found: int) -> None:
        searched = f"the last {self._wanted * commits.SEARCHED_FOR_EACH:,} commits"
        why = ""
        if failure := self._miner.common_failure:
            searched = "the commits that were tried"
            why = f" The search ended after {ALIKE_TO_STOP} in a row failed alike: {failure}"
        if not found:
            what = "changed source and tests, with tests that fail before it and pass after"
            flaws = (each.flaw for each in self._miner.findings.values() if each.fault)
            why = why or next((f" For the first, {flaw}" for flaw in flaws), "")
            raise Refused("no_tasks", f"None of {searched} {what}.{why}")
        if found < self._wanted:
            self._bench.tell(f"warning: only {found} of {searched} make a task.{why}")

    def _line(self, commit: Commit, task: str) -> Json:
        line: Json = {"task": task, "commit": commit.id, "verify": self._bench.request.test}
        if failing := self._miner.findings[commit.id].failing_anyway:
            line["failing_anyway"] = list(failing)
        return line

    async def write(self) -> None:
        """Have the parent's model write the tasks that `find` left unwritten. Each is stored at once."""
        bench = self._bench
        spent_before = bench.budget.spent
        for commit in self._unwritten:
            line = self._line(commit, await self._task_for(commit))
            is_line_open = self.file.exists() and read_text(self.file, MAX_BYTES)[-1:] not in ("", "\n")
            with open(self.file, "a", encoding="utf-8") as file:
                file.write("\n" * is_line_open + json.dumps(line, ensure_ascii=False) + "\n")
            self._miner.remember(commit, self._miner.findings[commit.id]._replace(is_written=True))
        if self._unwritten:
            cost = dollars(bench.budget.spent - spent_before)
            bench.tell(f"The parent's model wrote {len(self._unwritten):,} of the tasks, for {cost}.")
        bench.tell(f"The tasks are in {self.file}. You can edit or remove lines there, and run this again.")
        bench.use(self._written(), str(self.file))

    async def _task_for(self, commit: Commit) -> str:
        bench = self._bench
        source, tests = self._diffs(commit)
        sections = {"commit-message": commit.message, "source-change": source, "test-change": tests}
        prompt = "\n\n".join(prompts.section(tag, text[:_DIFF_CHARACTERS]) for tag, text in sections.items())
        parent = Approach(bench.parent.model, bench.parent.thinking)
        async with bench.runtime(bench.root) as runtime:
            bench.check_not_stopped()
            run = await runtime.run(f"{prompt}\n\nWrite the task for this commit.", agent=_WRITER, **parent.keywords)
        bench.check_not_stopped()
        if run.status != "completed":
            kept = f"The tasks that were written are in {self.file}, and the same command goes on from there."
            raise TierdownError("no_tasks", f"No task was written for {commit.id[:12]}: {run.error} {kept}")
        if quoted := _quoted_solution(run.text, source, tests):
            bench.tell(f"warning: the task for {commit.id[:12]} gives away the line `{one_line(quoted, 80)}`. Edit it.")
        return run.text.strip()

    def _diffs(self, commit: Commit) -> tuple[str, str]:
        """The commit's changes to its source and to its tests, less any file that no child may read."""
        bench = self._bench
        git = Git(str(bench.root), os.environ)
        compare = ("diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv", commit.parent, commit.id)
        denied = PathRules(bench.workspace, bench.router.settings.deny_read)
        changed = nul_split(git.output(*compare, "--name-only", "-z"))
        readable = [path for path in changed if not denied.rule_for(bench.root / path)]

        def diff(paths: list[str]) -> str:
            return git.output(*compare, "-U8", "--", *paths[:500]).decode(errors="replace") if paths else ""

        source = [path for path in readable if path not in commit.tests]
        return diff(source), diff([path for path in readable if path in commit.tests])


def _quoted_solution(task: str, source_diff: str, tests_diff: str) -> str | None:
    """A line of code that the commit added and the task repeats, though the tests have no need of it."""
    for line in source_diff.splitlines():
        code = line[1:].strip()
        is_statement = line.startswith("+") and ("(" in code or "=" in code) and not code.endswith((":", "{"))
        if is_statement and len(code) >= _TELLING_LINE and code in task and code not in tests_diff:
            return code
    return None
