"""What a call of the `subagent` tool does, and who may direct a run."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack
from urllib.parse import urlsplit

from tierdown.api import folders, subagent
from tierdown.api.jobs import Prepared
from tierdown.api.keywords import TaskOptions
from tierdown.api.routing import Router
from tierdown.api.runtime import Runtime
from tierdown.base.path_rules import PathRules
from tierdown.base.terminal import listed
from tierdown.base.types import Json
from tierdown.config.agents import agent_menu
from tierdown.config.instructions import HostRules
from tierdown.decide.models.catalogue import Catalogue
from tierdown.errors import Refused
from tierdown.ledger.records import Run

# The runs of its workspace that a parent may steer and cancel. Another's child may be a writer, and to steer one is to
# write. `launched` is for a parent that may not write, and `owned` for one whose host has rules of its own for each
# call, to which another process's child is not held.
Directable = Literal["all", "launched", "owned"]

_DIFF_CHARACTERS = 14_000  # under what any host keeps of a result


class Delegator(Runtime):
    """The session of a parent that is a model. Each method takes a call's checked arguments."""

    @property
    def router(self) -> Router:
        return self._router

    def agents(self, arguments: Json) -> str:
        return agent_menu.listing(self.router.places, arguments.get("task", ""))

    async def prepare_call(
        self,
        arguments: Json,
        read_conversation: Callable[[], Awaitable[str]] | None = None,
        **caller: Unpack[TaskOptions],
    ) -> Prepared:
        """The call's arguments go over the caller's own options. The conversation is read if the agent wants it."""
        # A switch that is false counts as left out, so that a model cannot turn the user's setting off.
        asked: dict[str, Any] = {name: arguments[name] for name in subagent.OPTION_PARAMETERS if arguments.get(name)}
        router = self.router
        if "workspace" in asked:
            host = caller.get("host") or HostRules()
            router, caller["host"] = folders.enter(router, asked["workspace"], asked.get("agent"), host)
        asked["workspace"] = router.places.workspace
        if "attach" in asked and caller.get("read_only"):
            asked["attach"] = _require_inside(router.places.workspace, asked["attach"])
        if "needs" in asked:
            reach: Directable = "launched" if caller.get("read_only") else "all"
            asked["needs"] = [self._directable({"id": each}, reach).id for each in asked["needs"]]
        definition = router.definition(asked.get("agent") or caller.get("agent"))
        if read_conversation and definition.context == "conversation":
            asked["conversation"] = await read_conversation()
        return await self.prepare(arguments.get("task", ""), **{"attended": True, **caller, **asked})

    def find(self, arguments: Json) -> Run:
        """A parent reaches only the runs of its own workspace, and those that it launched in another folder."""
        if "id" not in arguments:
            raise Refused("usage", "Give the `id` of the child, as its launch returned it.")
        run = self.runs.get(arguments["id"])
        if run.workspace != str(self.router.places.workspace) and run.id not in self.supervisor.taken:
            raise Refused("not_allowed", f"Run {run.id} belongs to another folder, and can be used only from there.")
        return run

    async def changes(self, arguments: Json, *, may_write: bool, host: HostRules) -> str:
        """The actions `diff`, `apply` and `undo`. `host` holds the paths that this parent may not read or change."""
        action = arguments["action"]
        settings = self.router.settings
        if not may_write:
            raise Refused("not_allowed", f'The action "{action}" is for a caller that may change files.')
        run = self.find(arguments)
        if action == "diff":
            denied = (*settings.deny_read, *host.deny_read)
            diff = await self.runs.in_thread(lambda runs: runs.diff(run.id, deny_read=denied))
            cut = f"[Cut here. `tierdown diff {run.id}` has all.]" if len(diff.patch) > _DIFF_CHARACTERS else ""
            parts = [*diff.notes(), cut and diff.stat[-_DIFF_CHARACTERS // 4 :], diff.patch[:_DIFF_CHARACTERS], cut]
            return "\n".join(filter(None, parts)).encode(errors="replace").decode() or "No file was changed."
        rules = PathRules(run.workspace, (*settings.protect, *host.protect))
        if protected := [name for name in run.files_changed if rules.rule_for(Path(run.workspace, name).resolve())]:
            raise Refused("not_allowed", f"Run {run.id} changed {listed(protected)}, which this caller may not.")
        run, moved = await self.runs.in_thread(lambda runs: runs.move(run.id, action))
        return "\n".join([where_changes_are(run), *moved.notes])

    async def cancel(self, arguments: Json, reach: Directable) -> Run:
        return await self.child(self._directable(arguments, reach).id).cancel()

    def _directable(self, arguments: Json, reach: Directable) -> Run:
        run = self.find(arguments)
        if reach == "launched" and run.id not in self.supervisor.taken:
            raise Refused("not_allowed", f"This server did not launch run {run.id} and cannot direct it.")
        if reach == "owned" and not run.done and not self.supervisor.ending(run.id):
            raise Refused("not_allowed", f"Run {run.id} belongs to another session. Use the tierdown command for it.")
        return run

    async def steer(self, arguments: Json, reach: Directable) -> str:
        run = self._directable(arguments, reach)
        try:
            await self.child(run.id).steer(arguments.get("task", ""))
        except Refused as error:
            if error.code != "too_late":
                raise
            # The usual message names a shell command, which would run the child outside the parent's rules.
            late = f'Run {run.id} has made its last model call. To go on from there, use action "resume".'
            raise Refused(error.code, late) from None
        return f"Run {run.id} gets the message before its next model call."


def where_changes_are(run: Run) -> str:
    where = "are in the workspace" if run.changes == "applied" else "are out of the workspace, and held"
    if run.branch and run.changes == "applied":
        where = f"are on the branch {run.branch}"
    return f"The changes to {listed(run.files_changed, 30)} {where}." if run.files_changed else "No file changed."


def _require_inside(workspace: Path, paths: Sequence[str]) -> list[Path]:
    """The real paths, for a caller that may read no more than its child's tools could."""
    real = []
    for given in paths:
        try:
            real.append((workspace / Path(given).expanduser()).resolve())
        except (ValueError, RuntimeError):  # a NUL, a loop of links, or the home of no user
            raise Refused("bad_attachment", f"The attachment {given[:200]!r} is not a file.") from None
        if not real[-1].is_relative_to(workspace):
            raise Refused("not_allowed", f"The attachment {given[:200]} is outside the workspace, {workspace}.")
    return real


def catalogue_ref(catalogue: Catalogue, provider: str, model_id: str, base_url: str | None, otherwise: str) -> str:
    """The `provider/modelId` of a parent that calls `base_url`. Its address counts for more than its provider's name.

    The clients of three providers are pointed at all kinds of servers. Their children must not go to the provider
    itself, with the prompts and perhaps the key that were meant for that other server. `otherwise` is the
    front's own way past that refusal.
    """
    named = f"{provider}/{model_id}"
    if not base_url:
        return named
    theirs = urlsplit(base_url)
    own = [urlsplit(model.base_url) for model in catalogue.providers.get(provider, {}).values()]
    if any(url.netloc == theirs.netloc for url in own) and catalogue.get(named):
        return named
    for model in catalogue:
        if model.id == model_id and urlsplit(model.base_url).netloc == theirs.netloc:
            return model.ref
    if provider in ("anthropic", "google", "openai") and all(url.hostname != theirs.hostname for url in own):
        raise Refused(
            "unknown_provider",
            f"The parent calls {model_id} at {theirs.hostname}, which is not where tierdown would send the children "
            f"of {named}. Add that server to models.json, or {otherwise}.",
        )
    return named
