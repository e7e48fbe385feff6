"""What is known of a host's child between events, and the only moves from one phase to the next.

A **launch** is what the hook decided about a call. A **child** is what the host then starts. A **task** is the work of
one child and of its relaunches: it is one run in the ledger, with one record of changes.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from tierdown.base.types import Json
from tierdown.decide.hosts import Option
from tierdown.hosts.hooks.state.launches import HostLaunch, name_of

Phase = Literal["working", "checking", "completed", "awaiting_relaunch", "failed", "interrupted"]
Move = Literal["start", "stop", "fall_back", "accept", "send_back", "climb", "relaunch", "fail", "interrupt"]

# A move that is not listed is ignored: a host may report one end twice, or stop waiting for a check that still runs.
TRANSITIONS: Mapping[Phase, Mapping[Move, Phase]] = {
    "working": {
        "start": "working",
        "stop": "checking",
        "fall_back": "working",
        # These three follow an end with no answer.
        "relaunch": "awaiting_relaunch",
        "fail": "failed",
        "interrupt": "interrupted",
    },
    "checking": {
        "accept": "completed",
        "send_back": "working",
        "climb": "working",
        "relaunch": "awaiting_relaunch",
        "fail": "failed",
        # These three follow a check whose hook was killed.
        "start": "working",
        "stop": "checking",
        "interrupt": "interrupted",
    },
    # A parent can wake a child that has ended, and not every host then reports a start. After a failure, a stop
    # counts only with a sign of new work, which stands for that start.
    "completed": {"start": "working", "stop": "checking"},
    "interrupted": {"start": "working", "stop": "checking"},
    "awaiting_relaunch": {"start": "working"},
    "failed": {"start": "working"},
}
ACTIVE: tuple[Phase, ...] = ("working", "checking")


class StopReply(NamedTuple):
    """The answer to a child's stop."""

    to_child: str | None = None  # with this it goes on
    to_user: str | None = None


class Cause(NamedTuple):
    """Why a child has ended without a stop, as far as its host says."""

    # `answered` is news only of a child that is being checked: one that works has been woken since.
    # `silence` is for a child of which its host has said nothing for a long time.
    kind: Literal["unknown", "answered", "error", "overflow", "max_turns", "silence"] = "unknown"
    message: str = ""


class Sighting(NamedTuple):
    """A child as one event names it."""

    host: str
    session: str
    id: str
    agent: str
    workspace: str
    transcript: str = ""
    call: str | None = None  # its launch, where the host says which
    model: str | None = None
    folder: str | None = None  # the host's current folder for it, which may be in a worktree
    can_lead: bool = False  # the host can change its model between any two requests
    keeps_level: bool = False  # the host would go on with it at its present level, whatever is asked
    is_over: bool = False  # its parent has its answer already, so it cannot be sent back


class Task(NamedTuple):
    run_id: str
    began: float
    checks: Json  # as they stood when it began, so that no child can change them
    has_changes: bool = False  # its run's record holds some
    unknown: str | None = None  # why that record may lack something


class Stint(NamedTuple):
    """A child's work from a start to an end. A child that is woken again has another."""

    folder: str
    began: float
    files: str | None = None  # the snapshot of its start
    unknown: str | None = None  # why there is none
    elsewhere: Mapping[str, str] = {}  # the snapshot of another checkout that it may go to, by its top
    own: Sequence[str] = ()  # the files that were found to be its own at an earlier stop
    refs: Mapping[str, str] = {}  # its repository's branches, tags and stash at its start
    repository: str | None = None  # the entry of its `.git` then, of which the store has a copy
    root: str | None = None  # the top of that snapshot, which would be another folder once `.git` is gone


class Try(NamedTuple):
    """A child's work on one option of its plan. It is an attempt of its run."""

    option: Option | None = None
    until: float = 0.0  # when it gave way to the next
    failure: str | None = None  # as the ledger names them
    error: str | None = None
    sent_back_for: str | None = None  # a failure after which the same model went on
    asked: Sequence[str] = ()  # the topics that the judge has asked it about
    answers: Sequence[str] = ()  # those that were sent back
    is_announced: bool = False  # the user has been told of the climb to it


class HostChild(NamedTuple):
    host: str
    session: str
    id: str
    agent: str
    workspace: str
    transcript: str
    began: float
    task: Task
    stint: Stint
    launch: HostLaunch | None = None  # None until the host shows which launch was this child's
    phase: Phase = "working"
    moved_at: float = 0.0
    in_place: bool = False  # the host can move it to another model while it runs
    earlier: Sequence[Try] = ()
    current: Try = Try()
    process: int = 0  # the hook that is checking it
    unbooked: Json | None = None  # how it ended, until the ledger has that

    @property
    def is_active(self) -> bool:
        return self.phase in ACTIVE

    @property
    def option(self) -> Option | None:
        return self.launch.option if self.launch else None

    @property
    def launcher(self) -> str | None:
        return self.launch.launcher if self.launch else None

    @property
    def own_run_id(self) -> str:
        """Its run's id, unless it has taken up another child's task."""
        return name_of(self.host, self.session, self.id)

    def with_own_task(self) -> "HostChild":
        return self._replace(task=self.task._replace(run_id=self.own_run_id))

    def can(self, move: Move) -> bool:
        return move in TRANSITIONS[self.phase]

    def after(self, move: Move, now: float) -> "HostChild":
        return self._replace(phase=TRANSITIONS[self.phase][move], moved_at=now)

    def to_json(self) -> Json:
        parts = {name: getattr(self, name)._asdict() for name in ("task", "stint", "current")}
        launch = self.launch._asdict() if self.launch else None
        return self._asdict() | parts | {"launch": launch, "earlier": [each._asdict() for each in self.earlier]}

    @classmethod
    def from_json(cls, data: Json) -> "HostChild":
        parts: Json = {
            "task": Task(**data["task"]),
            "stint": Stint(**data["stint"]),
            "launch": HostLaunch(**data["launch"]) if data["launch"] else None,
            "earlier": [Try(**each) for each in data["earlier"]],
            "current": Try(**data["current"]),
        }
        return cls(**data | parts)
