"""What Claude Code's own variables and files say about its subagents."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tierdown.config.agents.folders import Folder, user_homes
from tierdown.config.agents.host_agents import HostAgent, host_agent, host_agent_in
from tierdown.config.agents.spelling import fold
from tierdown.config.files import read_json_object
from tierdown.config.places import Places
from tierdown.config.trust import project_of
from tierdown.hosts.claude_code.aliases import ALIASES, Account, pin_variable
from tierdown.hosts.history.transcripts import latest_entries

EFFORT_VARIABLE = "CLAUDE_CODE_EFFORT_LEVEL"
MODEL_VARIABLE = "CLAUDE_CODE_SUBAGENT_MODEL"
FORCE_VARIABLE = "CLAUDE_CODE_SUBAGENT_MODEL_FORCE"

_TOKEN_KINDS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
AGENT_TOOLS = ("Agent", "Task")  # the tool that launches a child, and its name in older releases
FORK = "fork"  # it runs on the parent's model and effort, whatever the call says
OWN_MODELS = {"statusline-setup": "sonnet", "claude-code-guide": "haiku"}
INHERITING = ("explore", "plan")  # CLAUDE_CODE_SUBAGENT_MODEL does not reach these
BUILT_IN = ("general-purpose", "claude", "workflow-subagent", FORK, *OWN_MODELS, *INHERITING)

# The variable that turns a platform on -> its provider in the catalogue, and its name.
_PLATFORMS = {
    "CLAUDE_CODE_USE_BEDROCK": ("amazon-bedrock", "Bedrock"),
    "CLAUDE_CODE_USE_MANTLE": ("amazon-bedrock", "Bedrock"),
    "CLAUDE_CODE_USE_VERTEX": ("google-vertex", "Vertex"),
    "CLAUDE_CODE_USE_FOUNDRY": ("azure", "Foundry"),
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": ("anthropic-aws", "AWS"),
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": ("anthropic-google-cloud", "Google Cloud"),
    "CLAUDE_CODE_USE_GATEWAY": ("anthropic", "the gateway"),
}
_OWN_ADDRESS = "https://api.anthropic.com/"
_MANAGED = ("/Library/Application Support/ClaudeCode/managed-settings.json", "/etc/claude-code/managed-settings.json")


def home(places: Places) -> Path:
    return Path(dict(user_homes(places))["claude"])


def is_on(env: Mapping[str, str], variable: str) -> bool:
    return env.get(variable, "").strip().lower() in ("1", "true", "yes", "on")


def settings_files(places: Places) -> list[Path]:
    """The files that may hold settings, lowest precedence first."""
    project = (
        folder / ".claude" / name
        for folder in reversed(places.projects)
        for name in ("settings.json", "settings.local.json")
    )
    managed = (path for file in map(Path, _MANAGED) for path in (file, *sorted(file.with_suffix(".d").glob("*.json"))))
    return [home(places) / "settings.json", *project, *_main_checkouts_settings(places), *managed]


def _main_checkouts_settings(places: Places) -> list[Path]:
    """In a linked worktree, Claude Code also obeys the local settings of the main checkout."""
    main = project_of(places)
    return [] if main in places.projects or not places.projects else [main / ".claude/settings.local.json"]


def read_settings(places: Places) -> dict[Path, dict[str, Any]]:
    """The settings files that can be read: Claude Code passes over the others too."""
    return {path: settings for path in settings_files(places) if (settings := read_json_object(path))}


def hook_files(places: Places) -> dict[Path, dict[str, Any]]:
    """The settings, and the file of hooks of each plugin that is turned on."""
    found = read_settings(places)
    lists = [each["enabledPlugins"] for each in found.values() if isinstance(each.get("enabledPlugins"), dict)]
    enabled = {name: is_on for each in lists for name, is_on in each.items()}
    for plugin in (name.partition("@")[0] for name, is_on in enabled.items() if is_on):
        for root in plugin_roots(places, plugin):
            found[Path(root, "hooks/hooks.json")] = read_json_object(Path(root, "hooks/hooks.json"))
    return found


def settings_env(settings: dict[str, Any]) -> dict[str, str]:
    env = settings.get("env")
    return {name: str(value) for name, value in env.items()} if isinstance(env, dict) else {}


def session_env(places: Places) -> dict[str, str]:
    """What a session started here would have, and hand to its hooks."""
    added = (settings_env(settings) for settings in read_settings(places).values())
    return {name: value for env in (os.environ, *added) for name, value in env.items()}


def account(places: Places, env: Mapping[str, str], parent: str = "") -> Account:
    pins = {alias: pin for alias in ALIASES if (pin := env.get(pin_variable(alias), "").strip())}
    lists = [each["availableModels"] for each in read_settings(places).values() if "availableModels" in each]
    available = tuple(str(entry) for each in lists if isinstance(each, list) for entry in each) if lists else None
    provider, platform = _platform(env, parent)
    return Account(provider=provider, platform=platform, pins=pins, available=available)


def _platform(env: Mapping[str, str], parent: str) -> tuple[str, str | None]:
    for variable, platform in _PLATFORMS.items():
        if is_on(env, variable):
            return platform
    address = env.get("ANTHROPIC_BASE_URL", "").strip().lower()
    if address and not f"{address}/".startswith(_OWN_ADDRESS):
        return _PLATFORMS["CLAUDE_CODE_USE_GATEWAY"]
    # A host may keep its variables from a hook, but these ids exist on one platform alone.
    if parent.startswith("arn:") or "anthropic.claude" in parent:
        return _PLATFORMS["CLAUDE_CODE_USE_BEDROCK"]
    return _PLATFORMS["CLAUDE_CODE_USE_VERTEX"] if "@" in parent else ("anthropic", None)


def child_transcript(session_transcript: str, child: str | None) -> str:
    return os.path.join(session_transcript.removesuffix(".jsonl"), "subagents", f"agent-{child}.jsonl")


def find_transcript(expected: str) -> str:
    """A workflow's child has its transcript in the folder of its run, which no event names before it stops."""
    usual = Path(expected)
    in_a_workflow = usual.parent.glob(f"workflows/*/{usual.stem}.*")
    return next((str(found.with_name(usual.name)) for found in in_a_workflow), expected)


def session_transcript(child_transcript: str) -> str:
    return child_transcript.rpartition("/subagents/")[0] + ".jsonl"


def child_facts(transcript: str) -> dict[str, Any]:
    """What Claude Code keeps beside a child's transcript: its type, its parent and the call that launched it."""
    return read_json_object(Path(transcript.removesuffix(".jsonl") + ".meta.json"))


def transcript_model(path: str, agent_id: str | None) -> str | None:
    """The latest model, for releases that tell a hook none."""
    return next((message["model"] for message in _latest_answers(path, agent_id)), None)


def transcript_effort(path: str, agent_id: str | None) -> str | None:
    """The effort of the latest call in one conversation."""
    entry = next(latest_entries(child_transcript(path, agent_id) if agent_id else path, "assistant"), {})
    return effort if isinstance(effort := entry.get("effort"), str) else None


def conversation_tokens(path: str, agent_id: str | None) -> int:
    """The size of the conversation so far, by the latest call's own count."""
    for message in _latest_answers(path, agent_id):
        if isinstance(used := message.get("usage"), dict):
            return sum(count for kind in _TOKEN_KINDS if isinstance(count := used.get(kind), int))
    return 0


def _latest_answers(path: str, agent_id: str | None) -> Iterator[dict[str, Any]]:
    """What a model has said in one conversation, newest first. A subagent's entries have their own file, or a mark."""
    own = child_transcript(path, agent_id)
    for entry in latest_entries(own if agent_id and os.path.isfile(own) else path, "assistant"):
        speaker = entry.get("agentId", "") if entry.get("isSidechain") else None
        message = entry.get("message")
        if speaker != agent_id or not isinstance(message, dict):
            continue
        if isinstance(model := message.get("model"), str) and model not in ("", "<synthetic>"):
            yield message


def spelled_as_in(known: Iterable[str], name: str) -> str:
    """`name` as `known` spells it: Claude Code ignores case, spaces, dashes and underscores."""
    alike = [each for each in known if fold(each) == fold(name)]
    return alike[0] if alike and name.lower() not in map(str.lower, alike) else name


def agent_file(places: Places, name: str, transcript: str) -> HostAgent | None:
    """The file that defines an agent. A plugin's agent is named `plugin:agent`, with any folders between."""
    plugin, colon, rest = name.partition(":")
    roots = plugin_roots(places, plugin) if colon else ()
    found = _agent_under(places, roots, rest.rpartition(":")[2]) or host_agent(places, "claude", name)
    if found or name.lower() in BUILT_IN:  # which spares the usual call a search of the transcript
        return found
    return _agent_under(places, (os.path.join(each, ".claude") for each in _added_folders(transcript)), name)


def _agent_under(places: Places, roots: Iterable[str], name: str) -> HostAgent | None:
    return host_agent_in(places, [Folder(os.path.join(root, "agents"), "claude", "user") for root in roots], name)


def _added_folders(transcript: str) -> list[str]:
    """The folders of `--add-dir`, which only the transcript tells."""
    for entry in latest_entries(transcript, "attachment", holding="additionalWorkingDirectories"):
        match entry:
            case {"attachment": {"snapshot": {"additionalWorkingDirectories": list(folders)}}}:
                return [str(folder) for folder in folders]
    return []


def plugin_roots(places: Places, plugin: str) -> Iterator[str]:
    installed = read_json_object(home(places) / "plugins" / "installed_plugins.json").get("plugins", {})
    for key, copies in installed.items():
        if key.partition("@")[0].lower() == plugin.lower():
            for copy in copies if isinstance(copies, list) else [copies]:
                project = copy.get("projectPath")
                if "installPath" in copy and (not project or places.workspace.is_relative_to(project)):
                    yield copy["installPath"]
