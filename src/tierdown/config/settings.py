"""Settings in layers: the defaults, the user's config.toml, each project's from the farthest in, then the caller's."""

import os
import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from tierdown.config import values
from tierdown.config.files import DATA
from tierdown.config.places import Places
from tierdown.config.profiles import read_profiles
from tierdown.config.values import Spot
from tierdown.decide.inputs import STRATEGIES, Strategy, Tier
from tierdown.decide.models.ladders import Ladder, Ladders, Rung
from tierdown.decide.models.levels import LEVELS, Level
from tierdown.engines.table import ENGINES
from tierdown.errors import did_you_mean

DEFAULT = "default"
CALLER = "caller"
PROJECT_FILE = ".tierdown/config.toml"
_MAX_GLOBS = 500


class Settings(NamedTuple):
    """`KEYS` says what each setting means."""

    parent: str | None
    parent_thinking: Level | None
    strategy: Strategy | None
    candidates: tuple[str, ...]
    routing: bool
    cross_versions: bool
    escalate: bool
    engine: str
    concurrency: int
    concurrency_per_model: int | None
    retries: int
    retry_delay: float
    idle_timeout: float | None
    command_timeout: float
    max_turns: int
    max_time: float
    max_cost: float | None
    budget_launches: int | None
    budget_tokens: int | None
    budget_cost: float | None
    budget_daily_cost: float | None
    verify: str | Literal[False] | None  # `trust.standing` says whether this and `setup` may run
    setup: str | None
    baseline: bool
    protect: tuple[str, ...]
    deny_read: tuple[str, ...]
    isolate: bool | None
    sandbox: bool | None  # None is the guard, and True the strict sandbox
    sandbox_allow: tuple[str, ...]
    sandbox_network: bool
    host_tiers: Mapping[str, Tier]
    host_unpin: tuple[str, ...]
    host_budget_launches: int | None
    host_budget_cost: float | None
    allow_lists: tuple[tuple[str, ...], ...]  # `models`, once for each layer that sets it
    allow_list_sources: tuple[str, ...]
    ladders: Ladders  # `families`, over the shipped ones
    warnings: tuple[str, ...]
    sources: Mapping[str, str]  # key, or "table.entry" -> a file, DEFAULT or CALLER


class Key(NamedTuple):
    read: Callable[[object, Spot], Any]
    default: object
    project: Literal["no", "set", "lower", "narrow", "add", "turn on", "turn off"]  # what a project's file may do
    help: str


def _parent(value: object, spot: Spot) -> str:
    provider, _, model_id = (ref := values.text(value, spot, "provider/modelId")).partition("/")
    if not (provider and model_id):
        raise spot.expected("provider/modelId, such as anthropic/claude-opus-5-5", value)
    return ref


def _candidates(value: object, spot: Spot) -> tuple[str, ...]:
    listed = values.items(value, spot, 'models, such as ["openai/gpt-5.6-luna"]', most=_MAX_GLOBS)
    return tuple(dict.fromkeys(_parent(ref, spot) for ref in listed))


def _globs(value: object, spot: Spot) -> tuple[str, ...]:
    what = 'globs, such as ["anthropic/*"]'
    listed = values.items(value, spot, what, most=_MAX_GLOBS)
    globs = tuple(values.text(glob, spot, f"a list of {what}") for glob in listed)
    for glob in globs:
        if "/" not in glob and not glob.startswith("*"):
            spot.warn(f"has {values.shown(glob)}, but a glob is matched against the whole of provider/modelId.")
    return globs


def _path_globs(value: object, spot: Spot) -> tuple[str, ...]:
    what = 'globs, such as ["tests/**"]'
    listed = values.items([value] if isinstance(value, str) else value, spot, what, most=_MAX_GLOBS)
    return tuple(values.text(glob, spot, f"a list of {what}") for glob in listed)


def _paths(value: object, spot: Spot) -> tuple[str, ...]:
    what = 'whole paths, such as ["~/.myapp"]'
    listed = values.items([value] if isinstance(value, str) else value, spot, what, most=_MAX_GLOBS)
    paths = []
    for written in listed:
        path = re.sub(r"^\$(HOME|\{HOME\})(?=/|$)", "~", values.text(written, spot, f"a list of {what}"))
        path = re.sub(r"(?<=.)/\*{0,2}$", "", path)  # a folder is allowed with all that is in it
        if not path.startswith(("/", "~")) or re.search(r"[*?\0]", path):
            raise spot.expected("paths that start with / or ~/, and have no wildcard", written)
        paths.append(path)
    return tuple(paths)


def _command(value: object, spot: Spot) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise spot.expected('a command in quotes, such as "make test"', value)
    return value.strip()


def _tests(value: object, spot: Spot) -> str | Literal[False]:
    if value is False:
        return False
    if value is True:
        raise spot.expected('a command in quotes, such as "make test", or false', value)
    return _command(value, spot)


def verify_in(text: str, file: Path) -> str | Literal[False] | None:
    """What a settings file with this text says of `verify`."""
    top = Spot(str(file), [])
    written = values.table(values.parse_toml(text, str(file)), top, schema_keys=True).get("verify")
    return None if written is None else _tests(written, top.at("verify"))


def _agent_names(value: object, spot: Spot) -> tuple[str, ...]:
    what = 'names of agents, such as ["code-reviewer"]'
    listed = values.items([value] if isinstance(value, str) else value, spot, what, most=_MAX_GLOBS)
    return tuple(values.text(name, spot, f"a list of {what}") for name in listed)


def _host_tiers(value: object, spot: Spot) -> dict[str, Tier]:
    tiers: tuple[Tier, ...] = get_args(Tier)
    return {name: values.choice(tier, spot.at(name), tiers) for name, tier in values.table(value, spot).items()}


# A project may lower only what caps spend or load. A shorter retry_delay or idle_timeout makes more paid calls.
KEYS: Mapping[str, Key] = {
    "parent": Key(_parent, None, "no", "The parent's provider/modelId, where no flag or host gives one"),
    "parent_thinking": Key(partial(values.choice, choices=LEVELS), None, "no", "That parent's reasoning effort"),
    "strategy": Key(
        partial(values.choice, choices=STRATEGIES),
        None,
        "no",
        "What chooses a child, in place of the default: ladder, measured or lead",
    ),
    "candidates": Key(_candidates, (), "no", "Exact models, of any family, that `measured` and `lead` may choose too"),
    "routing": Key(values.boolean, True, "set", "Step the model down; if false, only reasoning steps down"),
    "cross_versions": Key(values.boolean, False, "set", "Let a child run on another version of its family"),
    "escalate": Key(values.boolean, True, "set", "Let a child that fails its task climb towards the parent"),
    "models": Key(_globs, None, "narrow", "Globs over provider/modelId; a child runs only on a match"),
    "families": Key(read_profiles, None, "set", "Profiles: a ladder for each family"),
    "engine": Key(
        partial(values.choice, choices=tuple(ENGINES)), "native", "no", f"What runs a child: {' or '.join(ENGINES)}"
    ),
    "concurrency": Key(values.whole, 8, "lower", "Children that run at once"),
    "concurrency_per_model": Key(values.whole, None, "lower", "Children that run at once on one model"),
    "retries": Key(partial(values.whole, least=0), 3, "lower", "Further tries after a provider's passing fault"),
    "retry_delay": Key(partial(values.amount, zero=True), 1.0, "no", "Seconds before the first retry"),
    "idle_timeout": Key(
        values.amount, None, "no", "Seconds that a model may be silent; if unset 300, or 1800 with --base-url"
    ),
    "command_timeout": Key(values.amount, 600, "lower", "Seconds that a shell command may take"),
    "max_turns": Key(values.whole, 100, "lower", "Model calls in one run"),
    "max_time": Key(values.amount, 3600, "lower", "Seconds that one run may take"),
    "max_cost": Key(values.amount, None, "lower", "US dollars that one run may cost"),
    "budget_launches": Key(values.whole, None, "lower", "Launches in a whole batch or parent session"),
    "budget_tokens": Key(values.whole, None, "lower", "Tokens in a whole batch or parent session"),
    "budget_cost": Key(values.amount, None, "lower", "US dollars in a whole batch or parent session"),
    "budget_daily_cost": Key(values.amount, None, "lower", "US dollars for all runs in a local day"),
    "verify": Key(_tests, None, "set", "The project's tests, or false to run none; needs `tierdown trust`"),
    "setup": Key(_command, None, "set", "A command that makes a new worktree ready; needs `tierdown trust`"),
    "baseline": Key(values.boolean, False, "turn off", "Run the check before the child starts, too"),
    "protect": Key(_path_globs, (), "add", "Globs of files that a child must leave as they are"),
    "deny_read": Key(_path_globs, (), "add", "Globs of files that a child may not read"),
    "isolate": Key(
        values.boolean,
        None,
        "turn on",
        "Give each writer a worktree of its own. If unset, only a batch with several writers does",
    ),
    "sandbox": Key(
        values.boolean,
        None,
        "turn on",
        "If unset, the guard binds every command. true is the strict sandbox, false none",
    ),
    "sandbox_allow": Key(_paths, (), "no", "Further paths that commands may write, and logins that they may read"),
    "sandbox_network": Key(values.boolean, False, "turn off", "Let commands in the strict sandbox use the network"),
    "host_tiers": Key(_host_tiers, None, "no", "The name of a host's own agent to its tier"),
    "host_unpin": Key(_agent_names, (), "no", "A host's own agents that step down although their files name a model"),
    "host_budget_launches": Key(values.whole, None, "lower", "Launches of a host's own children in one session"),
    "host_budget_cost": Key(values.amount, None, "lower", "US dollars for a host's own children in one session"),
}
TABLES = ("families", "host_tiers")  # a layer replaces these entry by entry


def user_file(places: Places) -> Path:
    return places.config / "config.toml"


@cache
def shipped_ladders(cache_folder: Path | None = None) -> Mapping[str, Ladder]:
    """Taken as written, since checking them would slow every hook. A test checks them as a user's are."""
    families = values.read_toml(DATA / "ladders.toml", cache_folder)["families"]
    return {
        name: Ladder(name, each["naming"], tuple(Rung(tuple(r["tiers"]), r["size"], {}) for r in each["rungs"]))
        for name, each in families.items()
    }


class _Layers:
    """The values in force, as layers are laid over them."""

    def __init__(self, workspace: Path, ladders: Mapping[str, Ladder]) -> None:
        self._workspace = workspace
        self.values: dict[str, Any] = {name: key.default for name, key in KEYS.items()}
        self.values |= {"families": dict(ladders), "host_tiers": {}, "models": {}}
        self.sources = dict.fromkeys([*KEYS, *(f"families.{family}" for family in ladders)], DEFAULT)
        self.warnings: list[str] = []
        self._users_ladders: Ladders = self.values["families"]

    def add(self, document: Mapping[str, object], source: str, *, project: bool = False) -> None:
        top = Spot(source, [])
        for name, written in values.table(document, top, schema_keys=True).items():
            spot = top.at(name)
            key = KEYS.get(name)
            if key is None and source == CALLER:
                raise spot.error(f"is not a setting.{did_you_mean(name, KEYS)}")
            if key is None:
                spot.warn("is not a setting and is ignored.", name, KEYS)
            elif project and key.project == "no":
                spot.warn("is ignored: a project may not set it. It belongs in your own config.toml.")
            else:
                value = key.read(written, spot)
                limit = self.values[name]
                if project and key.project == "lower" and limit is not None and value > limit:
                    spot.warn(f"= {value} is ignored: a project may only lower it, and it is {limit}.")
                elif project and key.project == ("turn off" if value else "turn on") and value != limit:
                    spot.warn(f"= {values.shown(value)} is ignored: a project may only {key.project} {name}.")
                elif key.project == "add":
                    from tierdown.base.path_rules import anchored  # here, since most settings have no rule

                    folder = Path(source).parents[1] if project else self._workspace
                    added = (glob if folder == self._workspace else anchored(glob, folder) for glob in value)
                    self._set(name, tuple(dict.fromkeys([*limit, *added])), source)
                elif project and name == "families":
                    own = self._users_ladders
                    self._set(name, {family: each._replace(users_own=own) for family, each in value.items()}, source)
                else:
                    self._set(name, value, source)
        if not project:
            self._users_ladders = self.values["families"]
        self.warnings += top.warnings

    def _set(self, name: str, value: Any, source: str) -> None:
        self.sources[name] = source
        if name == "models":
            self.values[name][source] = value
        elif name in TABLES:
            # The higher layer's entries go first: of two families that list one id, the first has it.
            self.values[name] = value | self.values[name] | value
            self.sources |= {f"{name}.{entry}": source for entry in value}
        else:
            self.values[name] = value

    def settings(self) -> Settings:
        plain = dict(self.values)
        lists = plain.pop("models")
        ladders = plain.pop("families")
        return Settings(
            **plain,
            allow_lists=tuple(lists.values()),
            allow_list_sources=tuple(lists),
            ladders=ladders,
            warnings=tuple(self.warnings),
            sources=self.sources,
        )


def load_settings(
    places: Places, overrides: Mapping[str, object] | None = None, cache_folder: Path | None = None
) -> Settings:
    """The settings in force. `overrides` are the caller's, above every file; one that is None is not given."""
    layers = _Layers(places.workspace, shipped_ladders(cache_folder))
    user = user_file(places)
    for path in dict.fromkeys([user, *(folder / PROJECT_FILE for folder in reversed(places.projects))]):
        if os.path.lexists(path):  # a broken link is an error: its limits must not vanish unseen
            layers.add(values.read_toml(path, cache_folder), str(path), project=path != user)
    layers.add({name: value for name, value in (overrides or {}).items() if value is not None}, CALLER)
    return layers.settings()
