"""A host's own subagent, put to `decide`: what the host can express becomes its inputs, and the result a rewrite.

A hook cannot refuse a launch, and never overrides a choice that someone has made. So the parent's model and a named
model always count as runnable here, and only what `decide` chose for itself is written into the call.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from tierdown.decide.catalogue import Catalogue, Model
from tierdown.decide.decision import Decision
from tierdown.decide.inputs import Definition, Obstacle, Parent, Policy, Request, Tier
from tierdown.decide.ladders import Ladder, Ladders
from tierdown.decide.levels import LEVELS, Level, supported_levels
from tierdown.decide.naming import place
from tierdown.decide.note import write_note
from tierdown.decide.reasons import Reason
from tierdown.decide.rules import decide
from tierdown.decide.runnable import obstacle

Host = Literal["claude", "codex"]

DEFAULT_AGENTS: Mapping[Host, str] = {"claude": "general-purpose", "codex": "default"}
TIERS: Mapping[Host, Mapping[str, Tier]] = {  # any other agent is "down"
    "claude": {"explore": "small", "plan": "same"},
    "codex": {"explorer": "small"},
}
EFFORTS: tuple[Level, ...] = ("low", "medium", "high", "xhigh", "max")  # what both hosts take
_OTHER_WORDS: Mapping[str, Level] = {"none": "off", "ultra": "max", "persistent": "max"}

CLAUDE_ALIASES = ("fable", "opus", "sonnet", "haiku")
CLAUDE_FORK = "fork"  # it runs on the parent's model and effort, whatever the call says
CLAUDE_OWN_MODELS: Mapping[str, str] = {"statusline-setup": "sonnet", "claude-code-guide": "haiku"}
CLAUDE_INHERITING = ("explore", "plan")  # CLAUDE_CODE_SUBAGENT_MODEL does not reach these
CLAUDE_BUILT_IN = ("general-purpose", "claude", CLAUDE_FORK, *CLAUDE_OWN_MODELS, *CLAUDE_INHERITING)
INHERIT = "inherit"

CODEX_PROVIDER = "openai"
CODEX_SNAPSHOT = "openai-codex"  # the catalogue's provider that lists Codex's models

CALL = "the call"


class Named(NamedTuple):
    """A model or effort that someone has chosen, as written, and where: CALL, a file or a variable."""

    value: str
    source: str


class HostCall(NamedTuple):
    """One call of the host's tool. Models and efforts are in the host's words."""

    host: Host
    agent: str
    parent: str
    parent_effort: str | None
    model: Named | None = None
    effort: Named | None = None


class Offer(NamedTuple):
    """What a host can be told to run."""

    provider: str
    models: Mapping[str, Model]  # by the word that the host takes
    parent: Model
    ladders: Ladders
    barred: Mapping[str, str]  # word -> why it may not be chosen, completing "MODEL ..."
    floating: frozenset[str] = frozenset()  # aliases whose version the host picks
    levels: Mapping[str, tuple[str, ...]] | None = None  # by word, where the host fails a launch on any other level


class Rewrite(NamedTuple):
    """What to add to the call. None leaves that field as it is."""

    decision: Decision
    model: str | None
    effort: Level | None


class CodexModel(NamedTuple):
    slug: str
    levels: tuple[str, ...]
    default: str | None
    listed: bool  # Codex keeps some models from its users' choice


class ClaudeAccount(NamedTuple):
    """How Claude Code reaches its models."""

    provider: str
    platform: str | None  # Bedrock, a gateway and so on; None is Anthropic's own service
    pins: Mapping[str, str]  # alias -> id
    available: tuple[str, ...] | None = None  # its `availableModels` setting

    def allows(self, alias: str) -> bool:
        """Given an alias that is not available, Claude Code keeps the parent's model without a word."""
        pin = bare_id(self.pins.get(alias, "")).lower()
        entries = (bare_id(entry).lower() for entry in self.available or ())
        return self.available is None or any(alias in entry or entry == pin for entry in entries)


def read_level(word: str | None) -> Level | None:
    """The level that a host's word counts as; None if it is not known here."""
    word = (word or "").strip().lower()
    return next((level for level in LEVELS if level == word), _OTHER_WORDS.get(word))


def set_tier(agent: str, host_tiers: Mapping[str, Tier]) -> Tier | None:
    return next((tier for name, tier in host_tiers.items() if name.lower() == agent.lower()), None)


def pin_variable(alias: str) -> str:
    return f"ANTHROPIC_DEFAULT_{alias.upper()}_MODEL"


def bare_id(model: str) -> str:
    """Without the `[1m]` by which Claude Code asks for a larger window."""
    model = model.strip()
    return model.rpartition("[")[0] if model.endswith("]") and "[" in model else model


def claude_offer(parent: str, account: ClaudeAccount, snapshot: Catalogue, ladders: Ladders) -> Offer:
    """The aliases, listed on one ladder with the parent: the host or a pin settles their versions."""
    pins = {alias: bare_id(pin) for alias, pin in account.pins.items()}
    ids = {alias: pins.get(alias) or f"claude-{alias}-latest" for alias in CLAUDE_ALIASES}
    parent = bare_id(parent)
    parent = ids.get(parent.lower(), parent)
    barred = {}
    for alias in ids:
        if account.platform and alias not in pins:
            barred[alias] = f"is not pinned by ANTHROPIC_DEFAULT_*_MODEL, so {account.platform} may not have it"
        elif not account.allows(alias):
            barred[alias] = "is not among Claude Code's availableModels"
    models = {alias: _model(account.provider, model_id, snapshot) for alias, model_id in ids.items()}
    return Offer(
        account.provider,
        models,
        _model(account.provider, parent, snapshot),
        _alias_ladders(parent, ids, ladders),
        barred,
        frozenset(ids.keys() - pins.keys()),
    )


def _alias_ladders(parent: str, ids: Mapping[str, str], ladders: Ladders) -> Ladders:
    """An id sits where it reads, so a haiku pinned to an opus is no step down. An ARN sits where its alias does."""

    def rung(model_id: str) -> int | None:
        found = place(model_id, ladders)
        return found.rung if found and found.family == "claude" else None

    seats: dict[str, int | None] = {}
    for alias, model_id in ids.items():
        own = rung(model_id)
        seats.setdefault(model_id, rung(f"claude-{alias}-latest") if own is None else own)
    if seats.setdefault(parent, rung(parent)) is None:
        return ladders
    rungs = tuple(
        each._replace(models={"0": tuple(model_id for model_id, seat in seats.items() if seat == index)})
        for index, each in enumerate(ladders["claude"].rungs)
    )
    return {"claude": Ladder("claude", "listed", rungs)}


def codex_snapshot(snapshot: Catalogue) -> list[CodexModel]:
    """What stands in for Codex's own list. It knows no default efforts."""
    return [
        CodexModel(model.id, tuple(level for level in supported_levels(model) if level in EFFORTS), None, True)
        for model in snapshot.providers.get(CODEX_SNAPSHOT, {}).values()
    ]


def codex_offer(parent: str, listed: list[CodexModel], snapshot: Catalogue, ladders: Ladders) -> Offer:
    """Codex takes no level at all for a model that it does not list."""
    levels = {model.slug: model.levels for model in listed}
    models = {slug: _model(CODEX_PROVIDER, slug, snapshot, accepted) for slug, accepted in levels.items()}
    barred = {model.slug: "is hidden in Codex" for model in listed if not model.listed}
    own = models.get(parent) or _model(CODEX_PROVIDER, parent, snapshot)
    return Offer(CODEX_PROVIDER, models, own, ladders, barred, levels=levels)


def _model(provider: str, model_id: str, snapshot: Catalogue, accepted: tuple[str, ...] | None = None) -> Model:
    """The snapshot's price, with only the levels that the host has a word for. The wire is the host's business."""
    known = snapshot.get(f"{provider}/{model_id}")
    if accepted is None:
        accepted = tuple(level for level in (supported_levels(known) if known else EFFORTS) if level in EFFORTS)
    return Model(
        {
            "provider": provider,
            "id": model_id,
            "reasoning": bool(accepted),
            "thinkingLevelMap": {level: level if level in accepted else None for level in LEVELS},
            "cost": known and known.cost,
        }
    )


def rewrite(launch: HostCall, offer: Offer, snapshot: Catalogue, policy: Policy, tiers: Mapping[str, Tier]) -> Rewrite:
    word = launch.model and bare_id(launch.model.value)
    named = None if word is None else _named_model(word, offer, snapshot)
    kept = {offer.parent.ref, *([named.ref] if named else [])}
    words = {model.ref: alias for alias, model in reversed(list(offer.models.items()))}

    def in_the_way(model: Model) -> Obstacle | None:
        if model.ref in kept:
            return None
        alias = words[model.ref]
        if alias in offer.barred:
            return Obstacle("host_barred", offer.barred[alias])
        if launch.effort and offer.levels is not None and launch.effort.value not in offer.levels[alias]:
            return Obstacle("host_barred", f"does not take the level {launch.effort.value}")
        return obstacle(model, Request(), policy)

    catalogue = Catalogue.of([*offer.models.values(), offer.parent, *([named] if named else [])])
    tier = set_tier(launch.agent, tiers) or TIERS[launch.host].get(launch.agent.lower(), "down")
    parent = Parent(offer.parent.ref, read_level(launch.parent_effort))
    request, definition = _inputs(launch, named, tier)
    rules = policy._replace(escalate=False, allow_lists=(), obstacle=in_the_way)
    decision = decide(request, definition, parent, catalogue, offer.ladders, rules)

    child = catalogue.get(decision.model) or offer.parent
    word = words.get(child.ref, child.id)
    stepped = decision.model_reason == "stepped_down"
    takes_level = offer.levels is None or decision.thinking in offer.levels.get(word, ())
    inherits = child.ref == parent.model and decision.thinking == launch.parent_effort
    remarks = [
        *([Reason("host_version", word)] if word in offer.floating and child.ref != parent.model else []),
        *([Reason("host_not_allowed")] if obstacle(child, Request(), policy) else []),
        *([] if takes_level or launch.effort or not decision.thinking else [Reason("host_no_level")]),
    ]
    decision = decision._replace(reasons=(*decision.reasons, *remarks), fallbacks=())
    return Rewrite(
        decision._replace(note=write_note(decision)),
        # An alias could change the version, so a model that is kept is never named.
        word if stepped else None,
        decision.thinking if takes_level and not launch.effort and not inherits else None,
    )


def _named_model(word: str, offer: Offer, snapshot: Catalogue) -> Model:
    if word.lower() in (INHERIT, offer.parent.id.lower()):
        return offer.parent
    model = offer.models.get(word) or offer.models.get(word.lower()) or _model(offer.provider, word, snapshot)
    if word.lower() in offer.floating and word.lower() in offer.parent.id.lower():
        return offer.parent  # Claude Code reads the parent's own alias as the parent's version
    return model


def _inputs(launch: HostCall, named: Model | None, tier: Tier) -> tuple[Request, Definition]:
    """What the call names is the request's, and what is named anywhere else is the definition's."""
    request, definition = Request(), Definition(launch.agent, tools=(), tier=tier)
    remarks = []
    if launch.model and named:
        remarks.append(Reason("host_model", launch.model.source))
        if launch.model.source == CALL:
            request = request._replace(model=named.ref)
        else:
            definition = definition._replace(model=named.ref)
    if launch.effort:
        remarks.append(Reason("host_effort", launch.effort.value, launch.effort.source))
        if launch.effort.source == CALL:
            request = request._replace(thinking=read_level(launch.effort.value))
        else:
            definition = definition._replace(thinking=read_level(launch.effort.value))
    return request._replace(remarks=tuple(remarks)), definition
