"""What the fronts share whose caller is a model with a `subagent` tool: its arguments, and what they do."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack
from urllib.parse import urlsplit

from tierdown.api import agent_menu
from tierdown.api.jobs import CallerOptions, Prepared
from tierdown.api.routing import Router
from tierdown.api.runtime import Runtime
from tierdown.decide.catalogue import Catalogue
from tierdown.errors import Refused, did_you_mean
from tierdown.ledger.records import Run
from tierdown.types import Json

# These are in every request that the parent makes, so each word must earn its place.
LAUNCH_PARAMETERS: dict[str, Json] = {
    "agent": {"type": "string"},
    "task": {"type": "string"},
    "model": {"type": "string", "description": "Exact provider/id. Omit unless the user names one"},
    "thinking": {"type": "string", "description": "off to max. Omit likewise"},
    "verify": {"type": "string", "description": "Shell command that must pass, else a stronger model retries"},
}
# For a front whose children outlive the call. It adds the values of `action`.
CONTROL_PARAMETERS: dict[str, Json] = {
    **LAUNCH_PARAMETERS,
    "task": {"type": "string", "description": "Or the message, to steer or resume"},
    "attach": {"type": "array", "items": {"type": "string"}, "description": "File paths"},
    "background": {"type": "boolean", "description": "true returns an id at once"},
    "action": {"type": "string"},
    "id": {"type": "string", "description": "The child to act on"},
}
_LAUNCH_ONLY = ("model", "thinking", "verify", "attach")
_TYPES = {"string": (str, "a string"), "boolean": (bool, "true or false"), "array": (list, "a list of strings")}


def description(*, allow_write: bool) -> str:
    """The menu of agents follows it."""
    limit = "" if allow_write else " It cannot edit or run commands."
    lead = "Delegate a task to a child agent on a cheaper model. It sees only `task`, so give full context."
    return f"{lead}{limit} Agents:\n"


def checked_arguments(given: Mapping[str, Any], parameters: Mapping[str, Json]) -> Json:
    """Without the blanks that models put in an option that they mean to leave out."""
    arguments = {name: value for name, value in given.items() if value not in ("", None, [])}
    for name, value in arguments.items():
        if name not in parameters:
            fix = did_you_mean(name, parameters) or " Call again with only those that the tool declares."
            raise Refused("usage", f"There is no argument {name[:60]!r}.{fix}")
        kind, wanted = _TYPES[parameters[name]["type"]]
        if not isinstance(value, kind) or (isinstance(value, list) and not all(isinstance(v, str) for v in value)):
            raise Refused("usage", f"`{name}` must be {wanted}.")
        if value not in (choices := parameters[name].get("enum", [value])):
            raise Refused("usage", f"`{name}` must be one of {', '.join(choices)}.")
    if "id" in arguments and "action" not in arguments:
        raise Refused("usage", "With an id, give an action too, such as steer, cancel or resume.")
    if arguments.get("action") in ("steer", "resume") and (unused := [n for n in _LAUNCH_ONLY if n in arguments]):
        raise Refused("usage", f"A child keeps what it was launched with. Leave `{unused[0]}` out, or launch anew.")
    return arguments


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
        conversation: Callable[[], Awaitable[str]] | None = None,
        **caller: Unpack[CallerOptions],
    ) -> Prepared:
        """`conversation` is asked for only if the agent wants it."""
        attach = arguments.get("attach", ())
        if caller.get("read_only"):
            attach = _require_inside(self.router.places.workspace, attach)
        wanted = self.router.definition(arguments.get("agent")).context == "conversation"
        caller["verify"] = arguments.get("verify")
        return await self.prepare(
            arguments.get("task", ""),
            agent=arguments.get("agent"),
            model=arguments.get("model"),
            thinking=arguments.get("thinking"),
            attach=attach,
            conversation=await conversation() if wanted and conversation else None,
            **caller,
        )

    def find(self, arguments: Json) -> Run:
        """A parent reaches only the runs of its own workspace."""
        if "id" not in arguments:
            raise Refused("usage", "Give the `id` of the child, as its launch returned it.")
        run = self.runs.get(arguments["id"])
        if run.workspace != str(self.router.places.workspace):
            raise Refused("not_allowed", f"Run {run.id} belongs to another folder, and can be used only from there.")
        return run

    async def steer(self, run: Run, arguments: Json) -> str:
        try:
            await self.child(run.id).steer(arguments.get("task", ""))
        except Refused as error:
            if error.code != "too_late":
                raise
            # The usual message names a shell command, which would run the child outside the parent's rules.
            late = f'Run {run.id} has made its last model call. To go on from there, use action "resume".'
            raise Refused(error.code, late) from None
        return f"Run {run.id} gets the message before its next model call."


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
