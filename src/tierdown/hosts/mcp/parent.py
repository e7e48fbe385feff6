"""The parent of an MCP call. The protocol names no model, so each host tells it in a way of its own."""

import os
from collections.abc import Mapping
from typing import Any

from tierdown.api.delegation import catalogue_ref
from tierdown.api.routing import Router
from tierdown.decide import hosts
from tierdown.decide.inputs import Parent
from tierdown.hosts.codex import files as codex

_CODEX_KEY = "x-codex-turn-metadata"


def parent_of_call(router: Router, meta: Mapping[str, Any], model: str | None, thinking: str | None) -> Parent | None:
    """Codex's metadata, else the arguments that the Claude Code hook adds, else the settings."""
    turn = meta.get(_CODEX_KEY)
    if isinstance(turn, dict) and isinstance(model_id := turn.get("model"), str) and model_id:
        effort = hosts.read_level(str(turn.get("reasoning_effort") or ""))
        return Parent(_codex_model(router, model_id), effort)
    if model and (model := hosts.bare_id(model)).startswith("anthropic/"):
        # Claude Code hands its variables on, and behind a gateway the key among them is the gateway's.
        address = os.environ.get("ANTHROPIC_BASE_URL", "").strip()
        otherwise = "start this server with an empty ANTHROPIC_BASE_URL"
        model = catalogue_ref(router.catalogue, "anthropic", model.removeprefix("anthropic/"), address, otherwise)
    return router.parent(model, thinking)


def _codex_model(router: Router, model_id: str) -> str:
    """A project has no say in where its text is sent."""
    config = codex.Config(router.places._replace(projects=()), remember=False)
    provider = _codex_provider(router, config.named("model_provider"), model_id)
    address = config.named("openai_base_url") if provider == hosts.CODEX_PROVIDER else None
    otherwise = "remove openai_base_url from Codex's config.toml"
    return catalogue_ref(router.catalogue, provider, model_id, address.value if address else None, otherwise)


def _codex_provider(router: Router, named: hosts.Named | None, model_id: str) -> str:
    """The one in Codex's settings if the catalogue has it, else the `parent` setting's if that has the model.

    A provider that the catalogue lacks is never taken for OpenAI.
    """
    if named and named.value in router.catalogue.providers:
        return named.value
    preferred = (router.settings.parent or "").partition("/")[0]
    if router.catalogue.get(f"{preferred}/{model_id}"):
        return preferred
    return named.value if named else hosts.CODEX_PROVIDER
