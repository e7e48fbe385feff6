"""What the fronts share whose caller is a model with a `subagent` tool: its arguments, and who its parent is."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tierdown.api.functions import as_tools
from tierdown.decide.catalogue import Catalogue, Json
from tierdown.decide.levels import LEVELS
from tierdown.errors import Refused, did_you_mean

__all__ = [
    "LAUNCH_PARAMETERS",
    "LEVELS",
    "Catalogue",
    "Json",
    "as_tools",
    "catalogue_ref",
    "checked_arguments",
    "require_inside",
]

# These are in every request that the parent makes, so each word must earn its place.
LAUNCH_PARAMETERS: dict[str, Json] = {
    "agent": {"type": "string"},
    "task": {"type": "string"},
    "model": {"type": "string", "description": "Exact provider/id. Omit unless the user names one"},
    "thinking": {"type": "string", "description": "off to max. Omit likewise"},
    "verify": {"type": "string", "description": "Shell command that must pass, else a stronger model retries"},
}
_TYPES = {"string": (str, "a string"), "boolean": (bool, "true or false"), "array": (list, "a list of strings")}


def checked_arguments(given: Mapping[str, Any], parameters: Mapping[str, Json]) -> Json:
    """Without the blanks that models put in an option that they mean to leave out."""
    arguments = {name: value for name, value in given.items() if value not in ("", None, [])}
    for name, value in arguments.items():
        if name not in parameters:
            raise Refused("usage", f"There is no argument {name[:60]!r}.{did_you_mean(name, parameters)}")
        kind, wanted = _TYPES[parameters[name]["type"]]
        if not isinstance(value, kind) or (isinstance(value, list) and not all(isinstance(v, str) for v in value)):
            raise Refused("usage", f"`{name}` must be {wanted}.")
        if value not in (choices := parameters[name].get("enum", [value])):
            raise Refused("usage", f"`{name}` must be one of {', '.join(choices)}.")
    return arguments


def require_inside(workspace: Path, paths: Sequence[str]) -> list[Path]:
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


def catalogue_ref(catalogue: Catalogue, provider: str, model_id: str, base_url: str | None) -> str:
    """The `provider/modelId` of a parent that calls `base_url`. Its address counts for more than its provider's name.

    The clients of three providers are pointed at all kinds of servers. Their children must not go to the provider
    itself, with the prompts and perhaps the key that were meant for that other server.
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
            f"of {named}. Add that server to models.json, or say which model the parent is with `parent`.",
        )
    return named
