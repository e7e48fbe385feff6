"""What the judge is given: the work and its checks (`Case`), where commands run (`Site`), and who asks (`Caller`)."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from tierdown.base.git import Git, GitFailed
from tierdown.config import trust
from tierdown.config.credentials import Credentials
from tierdown.config.places import Places
from tierdown.config.settings import Settings
from tierdown.tools.secrets import Secrets
from tierdown.workspace import merge
from tierdown.workspace.lock import workspace_key
from tierdown.workspace.snapshots import Snapshot
from tierdown.workspace.store import Edit, Patch, Store
from tierdown.workspace.worktrees import Worktree

if TYPE_CHECKING:  # a hook that only notes a child's start need not load the readers of results
    from tierdown.checking.results import Ran

Topic = Literal["failing_tests", "doubts"]  # what a child can be asked about, each at most once


class Checks(NamedTuple):
    """What a task's work is held to. It is fixed when the task starts, so that no child can change it."""

    verify: str | None = None  # the task's own command, which must exit 0
    has_function: bool = False  # `Caller.check_answer` is a check of the task's
    has_review: bool = False  # and so is `Caller.review_work`
    tests: str | Literal[False] | None = None  # the workspace's setting `verify`, unless that is not trusted
    tests_folder: str | None = None  # the project that the setting is from. None if it is the user's or the caller's
    tests_warning: str | None = None  # why the setting may not run
    finds_tests: bool = True  # whether the project's tests are run at all
    protect: Sequence[str] = ()  # globs from the workspace
    may_change: Sequence[str] = ()  # likewise: changing these files is the task
    setup: str | None = None  # makes a copy of the project ready
    commit: str | None = None  # the one that was checked out, which tells what work was uncommitted


def checks_for(places: Places, settings: Settings) -> Checks:
    """What the settings hold a task to that starts now."""
    standing = trust.standing(places, settings)
    return Checks(
        tests=standing.tests,
        tests_folder=standing.verify_folder,
        tests_warning=standing.warnings.get("verify"),
        protect=standing.protect,
        setup=standing.setup,
        commit=commit_of(places.workspace),
    )


def commit_of(folder: Path) -> str | None:
    """The commit that is checked out in `folder`, if there is one."""
    top = workspace_key(folder)
    if not os.path.exists(os.path.join(top, ".git")):
        return None
    try:
        return Git(top, os.environ, reads_files=False).output("rev-parse", "--verify", "HEAD").decode().strip()
    except GitFailed:
        return None


class Case(NamedTuple):
    """One answer to judge. Paths in patches start at `root_of(workspace)`."""

    checks: Checks
    task: str
    answer: str
    changes: Patch  # all that the task has changed, through every attempt and relaunch
    unknown: str | None = None  # why `changes` may lack something, such as a snapshot that was lost
    began: float = math.inf  # when the task was launched, by `time.time`. No older result of a command is used
    can_write: bool = True  # whether the child was meant to change files
    ran: Sequence["Ran"] = ()  # its shell commands that were allowed and ended by themselves, oldest first
    others: Mapping[str, Edit] = {}  # the edits of other children in the same folder that have not passed
    others_at_work: bool = False  # whether one of those may still be editing
    asked: Sequence[Topic] = ()  # the topics of the `Verdict.ask`s that this attempt has been sent back with
    earlier_answers: Sequence[str] = ()  # the answers that were sent back, oldest first
    doubts: Sequence[str] = ()  # what the caller has seen that puts a pass in doubt, in whole sentences
    owner: str = "host"  # the run's id. It starts the names of files that are kept for the user


class Isolation(NamedTuple):
    worktree: Worktree
    source: Snapshot  # the user's files, as the worktree started from them
    is_merged: bool  # into those, once it has passed. Otherwise the work is held or goes to a branch


class Site(NamedTuple):
    """Where and how a check's commands run."""

    places: Places
    settings: Settings  # for command_timeout, the sandbox and deny_read
    workspace: Path  # the folder in which the child was started, or for which its worktree stands
    env: Mapping[str, str]  # with no key in it
    redact: Callable[[str], str]
    deadline: float = math.inf  # by `time.monotonic`. Past it, the verdict is `cannot_run`
    isolation: Isolation | None = None  # tierdown's own worktree, if the child works in one
    state: Path | None = None  # the folder whose store has the changes, if that is not `places.state`, as in eval
    main_checkout: Path | None = None  # its top, if the workspace is in a host's worktree
    borrows: bool = False  # whether that worktree lacks the main checkout's dependencies
    hold: Sequence[int] = ()  # descriptors of locks that must outlast every command
    also_read: Sequence[str] = ()  # folders outside the workspace that stay readable
    network: bool = True  # False if the child had none
    # With the setting `deny_read`, these bind a command that the child chose, and not one that the user gave.
    deny_read: Sequence[str] = ()
    deny_commands: Sequence[str] = ()

    @property
    def is_merged(self) -> bool:
        """Whether the work is, or is about to be, in the folder that the user's servers and scripts know."""
        return self.isolation.is_merged if self.isolation else not self.main_checkout

    @property
    def borrows_from(self) -> Path | None:
        return self.main_checkout if self.borrows else None


def site_for(places: Places, settings: Settings, workspace: Path, environment: Mapping[str, str] | None = None) -> Site:
    """A site whose commands get `environment`, or this process's, without its keys."""
    secrets = Secrets(Credentials(places), os.environ if environment is None else environment)
    secrets.learn_project(workspace)
    return Site(places, settings, workspace.resolve(), secrets.shell_env, secrets.redact)


class Objection(NamedTuple):
    text: str
    is_telling: bool = True  # whether it says what is wrong


class Review(NamedTuple):
    is_accepted: bool
    text: str


class Progress:
    """A command that the judge runs. `failure` is set before its block ends."""

    failure: str | None = None


class Caller:
    """What the judge tells and asks whoever called it. These defaults suit a caller with no record and no reviewer."""

    @contextmanager
    def running(self, command: str) -> Iterator[Progress]:
        """Around each command that runs on the child's own files."""
        yield Progress()

    def place(self, store: Store, folder: Path, edits: Patch) -> None:
        """Put protected files back. A caller that follows the child's files notes these edits too. It may block."""
        merge.place(store, folder, edits)

    async def check_answer(self, answer: str) -> Objection | None:
        """What the caller's own function finds wrong. It may raise `CannotRun`."""
        raise NotImplementedError

    async def review_work(self, answer: str) -> Review:
        """A reviewer's word on the whole of the work. It may raise `CannotRun`."""
        raise NotImplementedError

    async def review_doubts(self, doubts: Sequence[str], diff: str) -> Review | None:
        """A reviewer's word on the changes that are in doubt. None if there is no reviewer."""
        return None
