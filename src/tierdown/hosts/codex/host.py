"""Installing into Codex, what in its setup would defeat the hook, and the parent of its MCP calls."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tierdown.api.delegation import catalogue_ref
from tierdown.api.routing import Router
from tierdown.config.agents.host_agents import HostAgent
from tierdown.config.instructions import HostRules, first_file
from tierdown.config.places import Places
from tierdown.decide.hosts import Named, Offer, read_level
from tierdown.decide.inputs import Parent
from tierdown.errors import Refused
from tierdown.hosts.codex import files
from tierdown.hosts.codex.mcp_entry import with_server, without_server
from tierdown.hosts.install.hook_files import (
    LAUNCH,
    HookedHost,
    HookEntry,
    HookFile,
    pinned_agents,
    read_exactly,
    write_texts,
)
from tierdown.hosts.protocol import Finding, InstallOutcome, Reach

_PLUGIN = "tierdown@tierdown"


class Codex(HookedHost):
    name = "codex"
    tool = "spawn_agent"
    plugin_update = f"codex plugin add {_PLUGIN}"

    def hook_path(self, places: Places, *, project: bool) -> Path:
        return (places.workspace / ".codex" if project else files.home(places)) / "hooks.json"

    def hook_paths(self, places: Places) -> list[Path]:
        return [self.hook_path(places, project=False), *(each / ".codex/hooks.json" for each in places.projects)]

    def has_plugin(self, places: Places) -> bool:
        found = files.Config(places).find("plugins", _PLUGIN)
        return found is not None and isinstance(found[0], dict) and found[0].get("enabled") is not False

    def is_trusted(self, places: Places, file: HookFile, entry: HookEntry) -> bool:
        return _trusts_entry(places, file, entry)

    def reach(self, places: Places) -> Reach:
        is_off = (found := files.Config(places).find("features", "hooks")) and found[0] is False
        is_untrusted = not (self.acting_scope(places, LAUNCH) or _trusts_plugin(places))
        return Reach(routes=False, climbs=None) if is_off or is_untrusted else super().reach(places)

    def install(self, places: Places, *, project: bool, mcp: bool, dry_run: bool) -> InstallOutcome:
        after, *others = self.installed_files(places, project=project)
        texts = {file.path: file.text for file in (after, *others)}
        config = after.path.with_name("config.toml")
        if mcp:
            texts[config] = with_server(config, read_exactly(config))
        changes = write_texts(places, texts, project=project, dry_run=dry_run)
        steps = after.wrapped_steps()
        try:
            if not _trusts(places, after):
                start = "Start Codex in this folder, trust the project," if project else "Start Codex again,"
                steps.append(f"Codex skips a hook until you trust it. {start} run /hooks and trust tierdown's.")
            steps += [f"{found.message} {found.fix}" for found in _obstacles(places)]
        except Refused as error:
            steps += [error.message, "Then start Codex, run /hooks and trust tierdown's hook."]
        return InstallOutcome(changes, steps, after.entries[0].handler["command"])

    def uninstall(self, places: Places, *, project: bool, dry_run: bool) -> InstallOutcome:
        file = HookFile(self.hook_path(places, project=project), self.name)
        after = HookFile(file.path, self.name, file.without_hooks())
        config = file.path.with_name("config.toml")
        texts = {file.path: after.text, config: without_server(config, read_exactly(config))}
        steps = []
        if any(entry.group < len(after.groups.get(entry.event, ())) for entry in file.entries):
            steps.append("The hooks after tierdown's have moved up, so Codex may ask you to trust them again: /hooks")
        with suppress(Refused):
            if self.has_plugin(places):
                steps.append(f"The marketplace's plugin still acts. Run: codex plugin remove {_PLUGIN}")
        return InstallOutcome(write_texts(places, texts, project=project, dry_run=dry_run), steps)

    def check(self, places: Places) -> Iterator[Finding]:
        program = files.executable()
        hooked = yield from self.check_hook(places, program)
        if not (program or hooked):
            return
        for file in hooked:
            if not _trusts(places, file):
                message = f"Codex has no record that you trust the hook in {file.path}, and skips it without a word."
                yield Finding("codex", "warning", message, "Start Codex, run /hooks and trust tierdown's hook.")
        if self.has_plugin(places) and not hooked and not _trusts_plugin(places):
            message = "Codex has no record that you trust the plugin's hooks, and skips them without a word."
            yield Finding("codex", "warning", message, "Start Codex, run /hooks and trust tierdown's hooks.")
        config = files.Config(places)
        if config.find("mcp_servers", "tierdown"):
            yield Finding("codex", "ok", "The MCP server is registered.")
        if config.models() is None:
            message = "Codex's list of models is unknown, so the hook uses the catalogue and knows no default effort."
            yield Finding("codex", "note", message, "Put `codex` on PATH.")
        yield from _obstacles(places)
        yield from pinned_agents(places, "codex")

    def agent_file(self, places: Places, agent: str, transcript: str) -> HostAgent | None:
        return files.Config(places).agent_file(agent)

    def rules(self, places: Places) -> HostRules:
        names = ("AGENTS.override.md", "AGENTS.md")
        return HostRules(first_file(files.home(places), *names), ((*names, "CLAUDE.md"),), follows_imports=False)

    def usual_model(self, router: Router) -> str | None:
        """The one in its settings, else the first that it lists."""
        config = files.Config(router.places, remember=False)
        if named := config.named("model"):
            return f"{files.PROVIDER}/{named.value}"
        return next((f"{files.PROVIDER}/{model.slug}" for model in config.models() or () if model.listed), None)

    def offer(self, router: Router, parent: str) -> Offer:
        listed = files.Config(router.places, remember=False).models()
        return files.make_offer(parent, listed, router.catalogue, router.settings.ladders)

    def mcp_parent(self, router: Router, meta: Mapping[str, Any]) -> Parent | None:
        turn = meta.get("x-codex-turn-metadata")
        if not (isinstance(turn, dict) and isinstance(model_id := turn.get("model"), str) and model_id):
            return None
        # A project has no say in where its text is sent.
        config = files.Config(router.places._replace(projects=()), remember=False)
        provider = _provider(router, config.named("model_provider"), model_id)
        address = config.named("openai_base_url") if provider == files.PROVIDER else None
        otherwise = "remove openai_base_url from Codex's config.toml"
        model = catalogue_ref(router.catalogue, provider, model_id, address.value if address else None, otherwise)
        return Parent(model, read_level(str(turn.get("reasoning_effort") or "")))


def _provider(router: Router, named: Named | None, model_id: str) -> str:
    """The one in Codex's settings if the catalogue has it, else the `parent` setting's if that has the model.

    A provider that the catalogue lacks is never taken for OpenAI.
    """
    if named and named.value in router.catalogue.providers:
        return named.value
    preferred = (router.settings.parent or "").partition("/")[0]
    if router.catalogue.get(f"{preferred}/{model_id}"):
        return preferred
    return named.value if named else files.PROVIDER


def _trusts(places: Places, file: HookFile) -> bool:
    return all(_trusts_entry(places, file, entry) for entry in file.entries)


def _trusts_plugin(places: Places) -> bool:
    found = files.Config(places._replace(projects=())).find("hooks", "state")
    return found is not None and isinstance(found[0], dict) and any(key.startswith(_PLUGIN) for key in found[0])


def _trusts_entry(places: Places, file: HookFile, entry: HookEntry) -> bool:
    """Whether Codex holds a digest of this hook, as it does once the user approves it. Only the user may add one."""
    event = re.sub(r"(?<=.)(?=[A-Z])", "_", entry.event).lower()
    hook = {"async": False, "timeout": 600, **entry.handler}
    matcher = {} if entry.matcher is None else {"matcher": entry.matcher}
    identity = {"event_name": event, "hooks": [hook], **matcher}
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode())
    config = files.Config(places._replace(projects=()))
    for path in (file.path, file.path.parent.resolve() / file.path.name):
        found = config.find("hooks", "state", f"{path}:{event}:{entry.group}:{entry.position}")
        if found and isinstance(state := found[0], dict):
            return state.get("trusted_hash") == f"sha256:{digest.hexdigest()}" and state.get("enabled") is not False
    return False


def _obstacles(places: Places) -> Iterator[Finding]:
    config = files.Config(places)
    if (found := config.find("features", "hooks")) and found[0] is False:
        yield Finding("codex", "warning", f"features.hooks in {found[1]} turns all hooks off.", "Remove that line.")
    for key in ("default_subagent_model", "default_subagent_reasoning_effort"):
        if named := config.named("agents", key):
            message = f"{named.source} puts subagents on {named.value}, and the hook leaves that as it is."
            yield Finding("codex", "warning", message, "Remove that line.")


HOST = Codex()

if TYPE_CHECKING:  # the type checker holds the folder's other modules to their protocols
    from tierdown.hosts.codex import activity, history, hook
    from tierdown.hosts.history.activity import ActivityReader
    from tierdown.hosts.history.calls import History
    from tierdown.hosts.table import Hook

    _ACTIVITY: ActivityReader = activity
    _HISTORY: History = history
    _HOOK: Hook = hook
