"""Claude Code's `PreToolUse` hook. It gives no `permissionDecision`: the user's own rules decide that."""

import os

from tierdown.api.routing import Router
from tierdown.config.agents import HostAgent
from tierdown.config.places import locate
from tierdown.decide.hosts import CALL, INHERIT, HostCall, Offer, read_level, set_tier
from tierdown.errors import Refused
from tierdown.hosts import hooks
from tierdown.hosts.claude_code import files
from tierdown.hosts.claude_code.aliases import bare_id, make_offer
from tierdown.hosts.claude_code.files import EFFORT_VARIABLE, FORCE_VARIABLE, MODEL_VARIABLE
from tierdown.hosts.hooks import LeftAlone, first_named, text_of
from tierdown.hosts.table import HOSTS
from tierdown.types import Json

_AGENT_TOOLS = ("Agent", "Task")  # its name in older releases
_MCP_TOOL = "mcp__tierdown__subagent"


def answer(event: Json) -> Json | None:
    tool = hooks.tool_name(event)
    if tool not in (*_AGENT_TOOLS, _MCP_TOOL):
        return None
    arguments = hooks.tool_input(event)
    # Claude Code reads agents where the session began, however far its shell has moved since.
    workspace = os.environ.get("CLAUDE_PROJECT_DIR") or text_of(event, "cwd") or "."
    if tool == _MCP_TOOL:
        parent, thinking = _parent(event), read_level(_effort(event))
        provider = files.account(locate(workspace), os.environ, parent).provider
        # The model's own claim about its effort goes, even where the host reports none.
        added = {name: value for name, value in arguments.items() if name != "parent_thinking"}
        added["parent"] = f"{provider}/{bare_id(parent)}"
        return hooks.updated_call(added | {"parent_thinking": thinking} if thinking else added)
    if arguments.get("resume"):  # an agent that goes on keeps what it has
        return None
    agent = text_of(arguments, "subagent_type") or "general-purpose"
    note, model, effort = hooks.step_down("claude", workspace, agent, lambda router: _launch(router, event, agent))
    return hooks.launch_answer(note, arguments, {"model": model, "effort": effort})


def _launch(router: Router, event: Json, agent: str) -> tuple[HostCall, Offer]:
    agent = files.spelled_as_in((*router.settings.host_tiers, *files.BUILT_IN), agent)
    env, name, arguments = os.environ, agent.lower(), event["tool_input"]
    if name == files.FORK:
        raise LeftAlone("a fork always runs on its parent's model and effort")
    parent = _parent(event)
    has_tier = set_tier(agent, router.settings.host_tiers) is not None
    found = files.agent_file(router.places, agent, text_of(event, "transcript_path") or "")
    if found is None and ":" in agent and not has_tier:
        raise LeftAlone("its plugin's file, which may name a model, was not found; `host_tiers` can give it a tier")
    file = found or HostAgent("Claude Code", None if has_tier else files.OWN_MODELS.get(name), None)
    default = env.get(MODEL_VARIABLE, "").strip()
    takes_default = default.lower() != INHERIT and (found or name not in files.INHERITING)
    # Each in the order in which Claude Code itself would take them.
    model = first_named(
        (default or INHERIT, FORCE_VARIABLE) if files.is_on(env, FORCE_VARIABLE) else None,
        (text_of(arguments, "model"), CALL),
        (file.model, file.path),
        (default, MODEL_VARIABLE) if takes_default else None,
    )
    fixed = (env.get(EFFORT_VARIABLE), EFFORT_VARIABLE)
    effort = first_named(fixed, (_effort(arguments), CALL), (file.effort, file.path))
    model = model and model._replace(value=bare_id(model.value))
    launch = HostCall(agent, parent, _effort(event), model=model, effort=effort, tier=HOSTS["claude"].tier(name))
    account = files.account(router.places, env, parent)
    return launch, make_offer(parent, account, router.catalogue, router.settings.ladders)


def _parent(event: Json) -> str:
    transcript = text_of(event, "transcript_path") or ""
    if parent := text_of(event, "model") or files.transcript_model(transcript, text_of(event, "agent_id")):
        return parent
    raise Refused("no_parent", "Claude Code named no model, and its transcript has none.")


def _effort(holder: Json) -> str | None:
    """The effort in an event or a call, as a word. Claude Code also has efforts that are numbers."""
    effort = holder.get("effort")
    level = effort.get("level") if isinstance(effort, dict) else effort
    return None if level is None else str(level)[:4096].strip() or None
