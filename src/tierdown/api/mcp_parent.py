"""The parent of an MCP call. The protocol names no model, so each host tells it in a way of its own."""

from collections.abc import Mapping
from typing import Any

from tierdown.api.routing import Parent, Router
from tierdown.config import codex
from tierdown.decide import hosts

_CODEX_KEY = "x-codex-turn-metadata"


def parent_of_call(router: Router, meta: Mapping[str, Any], model: str | None, thinking: str | None) -> Parent | None:
    """Codex's metadata, else the arguments that the Claude Code hook adds, else the settings."""
    turn = meta.get(_CODEX_KEY)
    if isinstance(turn, dict) and isinstance(model_id := turn.get("model"), str) and model_id:
        effort = hosts.read_level(str(turn.get("reasoning_effort") or ""))
        return Parent(f"{_codex_provider(router, model_id)}/{model_id}", effort)
    return router.parent(model and hosts.bare_id(model), thinking)


def _codex_provider(router: Router, model_id: str) -> str:
    """The one in Codex's settings if the catalogue has it, else the `parent` setting's if that has the model.

    A provider that the catalogue lacks is never taken for OpenAI. A project has no say in where its text is sent.
    """
    named = codex.Config(router.places._replace(projects=()), remember=False).named("model_provider")
    if named and named.value in router.catalogue.providers:
        return named.value
    preferred = (router.settings.parent or "").partition("/")[0]
    if router.catalogue.get(f"{preferred}/{model_id}"):
        return preferred
    return named.value if named else hosts.CODEX_PROVIDER
