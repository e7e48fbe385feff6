"""The one table of a launch's options.

Each field of `LaunchOptions` is a row, and its `Option` says where users can give it. From the rows come the flags of
`run`, `batch`, `resume` and `route`, a batch line's fields, an agent file's fields, the `subagent` tool's parameters
and Python's keywords. Every front ends in `parse`, and all that lies below reads the frozen result.

To add an option, add a row and run `make docs`, which rewrites `api/keywords.py` and the manual's table of flags.
One that an agent's file can set also needs a field of the same name on `Definition` and on `tierdown.Agent`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from tierdown.base.types import StrPath
from tierdown.config.launch import kinds
from tierdown.config.launch.kinds import Kind
from tierdown.config.values import shown
from tierdown.decide.inputs import STRATEGIES, Parent
from tierdown.errors import Refused, did_you_mean

if TYPE_CHECKING:
    from tierdown.config.instructions import HostRules
    from tierdown.decide.models.catalogue import Catalogue

# The headings of `--help`, in order.
EVERYDAY = "everyday"
CHECKS = "checking the work"
FILES = "where the child works"
LIMITS = "limits"
MODELS = "choosing the model"
INPUT = "input and output"
GROUPS = (EVERYDAY, CHECKS, FILES, LIMITS, MODELS, INPUT)


class Flag(NamedTuple):
    group: str
    help: str
    metavar: str | None = None
    name: str | None = None  # where it is not the option's own, with `-` for `_`
    choices: Sequence[str] | None = None


class Option(NamedTuple):
    """Where an option can be given. Every option is a keyword in Python."""

    kind: Kind
    flag: Flag | None = None  # of `run` and `batch`
    in_batch: bool = True  # a field of a batch's line
    in_route: bool = False  # the flag is `route`'s too
    in_resume: bool = False  # a resume takes it too
    agent_field: str | None = None  # its name in an agent's file
    tool: str | None = None  # what the `subagent` tool says of it, in as few words as will do; None leaves it out
    needs_write: bool = False  # the tool offers it only to a parent that may write


class LaunchOptions(NamedTuple):
    """What a caller asked for. None leaves the choice to the agent and the settings."""

    agent: Annotated[
        Any,  # a name or a `tierdown.Agent`
        Option(kinds.AGENT, Flag(EVERYDAY, "see `tierdown agents` (default: worker)", "NAME"), in_route=True, tool=""),
    ] = None
    verify: Annotated[
        str | Callable[[str], object] | None,
        Option(
            kinds.CHECK,
            Flag(EVERYDAY, "check the work: exit 0 passes, and a failure climbs", "COMMAND"),
            in_resume=True,
            agent_field="verify",
            tool="Shell command that must pass, else a stronger model retries",
            needs_write=True,
        ),
    ] = None
    branch: Annotated[
        Any,  # a name, or the `Target` that a batch has made of it
        Option(kinds.BRANCH, Flag(EVERYDAY, "commit work that passes to this branch; leave your files alone", "NAME")),
    ] = None
    parent: Annotated[
        Parent | str | None,
        Option(
            kinds.PARENT,
            Flag(EVERYDAY, "the parent's model (default: Pi's, else the setting)", "P/ID"),
            in_route=True,
            in_resume=True,
        ),
    ] = None
    parent_thinking: Annotated[
        str | None,
        Option(kinds.TEXT, Flag(EVERYDAY, "the parent's reasoning effort, off to max", "LEVEL"), in_route=True),
    ] = None

    review: Annotated[
        bool | None,
        Option(kinds.SWITCH, Flag(CHECKS, "have the reviewer agent accept or reject the work"), agent_field="review"),
    ] = None
    baseline: Annotated[bool | None, Option(kinds.SWITCH, Flag(CHECKS, "run the check before the work, too"))] = None
    protect: Annotated[
        tuple[str, ...],
        Option(
            kinds.TEXTS, Flag(CHECKS, "files that must stay as they are; repeatable", "GLOB"), agent_field="protect"
        ),
    ] = ()
    may_change: Annotated[
        tuple[str, ...],
        Option(
            kinds.TEXTS,
            Flag(CHECKS, "tests or their settings that the task is to change; repeatable", "GLOB"),
            agent_field="may_change",
            tool="Globs of tests that the task is to change",
            needs_write=True,
        ),
    ] = ()
    # Do not tell the child its check's command, which may hold the answer.
    hide_verify: Annotated[bool, Option(kinds.SWITCH, in_batch=False)] = False

    isolate: Annotated[
        bool | None,
        Option(
            kinds.SWITCH,
            Flag(FILES, "work in a worktree, and merge what passes"),
            agent_field="isolation",
            tool="Own worktree, so writers run at once",
            needs_write=True,
        ),
    ] = None
    hold: Annotated[
        bool, Option(kinds.SWITCH, Flag(FILES, "work in a worktree and merge nothing; see diff and apply"))
    ] = False
    keep_failed: Annotated[
        bool, Option(kinds.SWITCH, Flag(FILES, "work in place in a batch too, and leave failed work there"))
    ] = False
    setup: Annotated[
        str | None, Option(kinds.TEXT, Flag(FILES, "make a new worktree ready, such as `npm ci`", "COMMAND"))
    ] = None
    sandbox: Annotated[
        bool | None, Option(kinds.SWITCH, Flag(FILES, "run its commands in the strict sandbox, which has no network"))
    ] = None
    # A batch sets it for a writer that has siblings. It is then isolated unless something says otherwise.
    among_writers: Annotated[bool, Option(kinds.SWITCH, in_batch=False)] = False
    # In place of the Runtime's, and relative to it.
    workspace: Annotated[StrPath | None, Option(kinds.PATH, tool="A subfolder or worktree")] = None

    max_cost: Annotated[
        float | None,
        Option(
            kinds.AMOUNT, Flag(LIMITS, "stop once this much is spent", "USD"), in_resume=True, agent_field="max_cost"
        ),
    ] = None
    max_turns: Annotated[
        int | None,
        Option(
            kinds.COUNT, Flag(LIMITS, "stop after this many model calls", "N"), in_resume=True, agent_field="max_turns"
        ),
    ] = None
    max_time: Annotated[
        float | None, Option(kinds.SECONDS, Flag(LIMITS, "stop after this long: 90, 15m, 2h", "TIME"), in_resume=True)
    ] = None

    model: Annotated[
        str | None,
        Option(
            kinds.TEXT,
            Flag(MODELS, "run on exactly this model", "P/ID"),
            in_route=True,
            agent_field="model",
            tool="Exact provider/id. Omit unless the user names one",
        ),
    ] = None
    thinking: Annotated[
        str | None,
        Option(
            kinds.TEXT,
            Flag(MODELS, "run at this reasoning level", "LEVEL"),
            in_route=True,
            agent_field="thinking",
            tool="off to max. Omit likewise",
        ),
    ] = None
    plan: Annotated[
        tuple[str, ...],
        Option(
            kinds.PLAN,
            Flag(MODELS, "make exactly these attempts, each after the last has failed", "P/ID[:LEVEL],..."),
            in_route=True,
            agent_field="plan",
        ),
    ] = ()
    strategy: Annotated[
        str | None,
        Option(
            kinds.TEXT, Flag(MODELS, "what chooses a child (default: the setting)", choices=STRATEGIES), in_route=True
        ),
    ] = None
    base_url: Annotated[
        str | None,
        Option(
            kinds.TEXT, Flag(MODELS, "--model is on this OpenAI-compatible server; sends no key", "URL"), in_route=True
        ),
    ] = None

    attach: Annotated[
        tuple[StrPath, ...],
        Option(kinds.PATHS, Flag(INPUT, "give the child a text or an image; repeatable", "FILE"), tool="File paths"),
    ] = ()
    schema: Annotated[Any, Option(kinds.SCHEMA, Flag(INPUT, "ask for a result that fits this JSON Schema", "FILE"))] = (
        None
    )
    tags: Annotated[
        Mapping[str, str], Option(kinds.TAGS, Flag(INPUT, "a label for reports; repeatable", "KEY=VALUE", name="tag"))
    ] = {}
    # The parent's, for an agent with `context: conversation`.
    conversation: Annotated[str | None, Option(kinds.TEXT)] = None
    # The ids of earlier runs. A batch's line names other lines instead.
    needs: Annotated[
        tuple[str, ...], Option(kinds.TEXTS, in_batch=False, tool="Ids to wait for; gets their answers")
    ] = ()

    # A parent agent makes the launch, and will read its result. None is true in a host's shell.
    attended: Annotated[bool | None, Option(kinds.SWITCH, in_batch=False)] = None
    # The caller may not write or run commands, so neither may its child.
    read_only: Annotated[bool, Option(kinds.SWITCH, in_batch=False, in_resume=True)] = False
    # The caller's own functions, and pydantic-ai's tools and toolsets.
    tools: Annotated[Sequence[Any], Option(kinds.any_object("Sequence[Any]"), in_batch=False, in_resume=True)] = ()
    mcp_servers: Annotated[
        Mapping[str, Mapping[str, Any]],
        Option(kinds.any_object("Mapping[str, Mapping[str, Any]]"), in_batch=False, in_resume=True),
    ] = {}
    # The rules of the host that the caller runs in, and its own list of models.
    host: Annotated["HostRules | None", Option(kinds.any_object("HostRules"), in_batch=False, in_resume=True)] = None
    catalogue: Annotated["Catalogue | None", Option(kinds.any_object("Catalogue"), in_batch=False)] = None


OPTIONS: Mapping[str, Option] = {name: row.__metadata__[0] for name, row in LaunchOptions.__annotations__.items()}
RESUME_OPTIONS = tuple(name for name, option in OPTIONS.items() if option.in_resume)


def parse(given: Mapping[str, object], known: Collection[str] = OPTIONS) -> LaunchOptions:
    """The options that keywords or a line's fields give. None counts as not given.

    A name that is not `known` is the programmer's slip, and raises `TypeError` as any unknown keyword does.
    """
    values: dict[str, Any] = {}
    for name, value in given.items():
        if name not in known:
            raise TypeError(f"There is no option {name!r}.{did_you_mean(name, known)}")
        if value is not None:
            values[name] = read(name, OPTIONS[name].kind, value)
    return LaunchOptions(**values)


def read(name: str, kind: Kind, value: object) -> object:
    """`value` in the form that `kind` keeps it. Raises `Refused` if it is of another kind."""
    if kind.accepts(value):
        return kind.convert(value)
    if kind is kinds.TAGS:
        raise Refused("usage", f"`{name}` must be {kind.words}.")
    raise Refused("usage", f"`{name}` must be {kind.words}, not {shown(value)}.")
