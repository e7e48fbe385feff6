"""Which tools a child gets: never more than its agent asks for, nor than its parent has."""

import re
from collections.abc import Iterable
from functools import lru_cache

from tierdown.base.types import McpServer
from tierdown.decide.inputs import Definition, LaunchRequest, Parent
from tierdown.decide.models.catalogue import Model
from tierdown.decide.reasons import Reason

DEFAULT_TOOLS = ("read", "grep", "find", "ls", "edit", "write", "bash")
BUILT_IN_TOOLS = frozenset({*DEFAULT_TOOLS, "git"})
READ_ONLY_TOOLS = frozenset({"read", "grep", "find", "ls", "git", "web_search"})

# Pi's default tools leave out grep, find and ls, because its shell does that work.
_WITHIN_A_SHELL = frozenset({"read", "grep", "find", "ls", "git"})
# (provider, API) whose own search works beside function tools -> the start of the ids for which it does not.
_PROVIDER_SEARCH: dict[tuple[str, str], tuple[str, ...]] = {
    ("anthropic", "anthropic-messages"): (),
    ("openai", "openai-responses"): ("gpt-4.1-nano", "o1", "o3-mini"),
    ("xai", "openai-responses"): (),
    ("google", "google-generative-ai"): ("gemini-1", "gemini-2", "gemma"),
}


def writes(tools: Iterable[str]) -> bool:
    return not READ_ONLY_TOOLS.issuperset(tools)


@lru_cache(maxsize=256)  # a launch asks about each tool for each of its attempts
def delegates(tool: str) -> bool:
    """Whether `tool` starts or controls subagents, under the name that any host gives it."""
    name = tool.lower()
    return re.sub("[-_ ]", "", name) in ("task", "agent", "spawnagent") or "subagent" in re.split("[_:]", name)


def server_prefix(server: str) -> str:
    """What the names of an MCP server's tools start with."""
    return f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', server)}__"


def why_no_server(server: McpServer, definition: Definition, parent: Parent | None, read_only: bool) -> str | None:
    """Why a server that the agent names is withheld. One that may write can do all that a shell can."""
    if not _parent_can("read", parent):
        return "the parent cannot read files"
    if server.read_only or (has_shell(parent, read_only) and not definition.read_only):
        return None
    who = "the agent is read-only" if definition.read_only else "this caller has no shell"
    return f"its tools count as writing, and {who}. If they change nothing, give the server `read_only: true`"


def has_shell(parent: Parent | None, read_only: bool) -> bool:
    """Whether the caller may run commands, and so may supply a check."""
    return not read_only and (parent is None or parent.tools is None or "bash" in parent.tools)


def beyond_caller(tools: Iterable[str], parent: Parent | None, read_only: bool) -> list[str]:
    """Those of `tools` that this caller could not grant."""
    return [tool for tool in tools if not _parent_can(tool, parent) or (read_only and tool not in READ_ONLY_TOOLS)]


def wanted_tools(definition: Definition, parent: Parent | None) -> list[str]:
    inherited = DEFAULT_TOOLS if parent is None or parent.tools is None else parent.tools
    return [
        tool
        for tool in dict.fromkeys(inherited if definition.tools is None else definition.tools)
        if tool not in definition.denied_tools
        and not delegates(tool)
        and (tool in READ_ONLY_TOOLS or not definition.read_only)
    ]


def may_write(definition: Definition, parent: Parent | None, read_only: bool) -> bool:
    """Whether the agent wants a tool that can change files, and this caller may grant it."""
    wanted = wanted_tools(definition, parent)
    return writes(set(wanted).difference(beyond_caller(wanted, parent, read_only)))


def grant(
    definition: Definition, request: LaunchRequest, *, parent: Parent | None, model: Model
) -> tuple[tuple[str, ...], tuple[Reason, ...]]:
    verdicts = {tool: _why_not(tool, request, parent=parent, model=model) for tool in wanted_tools(definition, parent)}
    granted = [tool for tool, reason in verdicts.items() if reason is None]
    reasons = [reason for tool, reason in verdicts.items() if reason and tool not in request.functions]
    return tuple(dict.fromkeys([*granted, *request.functions])), tuple(reasons)


def _why_not(tool: str, request: LaunchRequest, *, parent: Parent | None, model: Model) -> Reason | None:
    if request.read_only and tool not in READ_ONLY_TOOLS:
        return Reason("tool_withheld", tool, "the caller is read-only")
    if tool == "web_search" and not _can_search(request, model):
        return Reason("no_search")
    if not _parent_can(tool, parent):
        return Reason("tool_withheld", tool, "not among the parent's tools")
    if tool not in BUILT_IN_TOOLS and tool != "web_search" and tool not in (request.host_tools or ()):
        return Reason("tool_withheld", tool, "not available on this engine")
    return None


def _parent_can(tool: str, parent: Parent | None) -> bool:
    cap = parent.tools if parent else None
    return cap is None or tool in cap or (tool in _WITHIN_A_SHELL and "bash" in cap)


def _can_search(request: LaunchRequest, model: Model) -> bool:
    if request.host_tools is not None:
        return "web_search" in request.host_tools
    without = _PROVIDER_SEARCH.get((model.provider, model.api))
    return without is not None and not model.id.startswith(without)
