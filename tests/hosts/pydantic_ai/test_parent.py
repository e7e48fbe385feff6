import importlib.util
from pathlib import Path

import pytest
from pydantic_ai import RunContext
from pydantic_ai.models.test import TestModel as Scripted
from pydantic_ai.usage import RunUsage

from tierdown.api.delegation import catalogue_ref
from tierdown.api.routing import Router
from tierdown.hosts.pydantic_ai import parent as pydantic_parent


def model_of(*modules):
    """A class as if from those modules, subclass first. Most of the real ones need an SDK that is not installed."""
    kinds = tuple(type("Model", (), {"__module__": f"pydantic_ai.models.{module}"}) for module in modules)
    return type("Mine", kinds, {})()


@pytest.mark.parametrize(
    ("modules", "settings", "effort"),
    [
        ("test", {}, None),
        ("test", {"thinking": True}, None),
        ("test", {"thinking": False}, "off"),
        ("test", {"thinking": "max"}, "max"),
        ("anthropic", {"anthropic_effort": "low", "thinking": "high"}, "low"),
        ("anthropic", {"anthropic_effort": None, "thinking": "high"}, "high"),
        ("anthropic", {"anthropic_thinking": {"type": "adaptive"}, "anthropic_effort": "xhigh"}, "xhigh"),
        ("anthropic", {"anthropic_thinking": {"type": "enabled", "budget_tokens": 9000}, "thinking": "low"}, None),
        ("anthropic", {"anthropic_thinking": {"type": "disabled"}, "anthropic_effort": "high"}, "off"),
        ("anthropic", {"openai_reasoning_effort": "high"}, None),
        ("openai.chat", {"openai_reasoning_effort": "none", "thinking": "high"}, "off"),
        ("google", {"google_thinking_config": {"thinking_level": "HIGH"}}, "high"),
        ("google", {"google_thinking_config": {"thinking_budget": 0}}, "off"),
        ("google", {"google_thinking_config": {"thinking_budget": 2048}, "thinking": "high"}, None),
        ("groq", {"groq_reasoning_effort": "default"}, None),
        ("xai", {"xai_reasoning_effort": "low"}, "low"),
        ("openrouter openai", {"openrouter_reasoning": {"effort": "low"}, "openai_reasoning_effort": "high"}, "low"),
        ("openrouter openai", {"openrouter_reasoning": {"enabled": False}}, "off"),
        ("openrouter openai", {"openrouter_reasoning": {"max_tokens": 500}, "thinking": "high"}, None),
        ("cerebras openai", {"cerebras_disable_reasoning": False, "thinking": "low"}, "low"),
        ("bedrock", {"bedrock_additional_model_requests_fields": {"output_config": {"effort": "max"}}}, "max"),
    ],
)
def test_effort_is_read_and_never_guessed(modules, settings, effort):
    assert pydantic_parent.effort_of(model_of(*modules.split()), settings) == effort


def test_the_tables_name_what_pydantic_ai_and_the_catalogue_have():
    root = Path(importlib.util.find_spec("pydantic_ai").origin).parent
    for module, paths in pydantic_parent._OWN_SETTINGS.items():
        files = [*root.glob(f"models/{module}.py"), *root.glob(f"models/{module}/*.py")]
        source = "".join(file.read_text() for file in files)
        assert [path for path in paths if f"    {path.partition('.')[0]}: " not in source] == []
    providers = "".join(file.read_text() for file in root.glob("providers/*.py"))
    for theirs, ours in pydantic_parent._PROVIDERS.items():
        assert f"'{theirs}'" in providers and ours in Router().catalogue.providers


def test_a_providers_name_becomes_the_catalogues():
    class OnBedrock(Scripted):
        system = "bedrock"

    ctx = RunContext(deps=None, model=OnBedrock(), usage=RunUsage())
    assert pydantic_parent.running_model(ctx, None).provider == "amazon-bedrock"


@pytest.mark.parametrize(
    ("provider", "model_id", "url", "expected"),
    [
        ("openai", "gpt-5.6-sol", "https://api.openai.com/v1/", "openai"),
        ("openai", "gpt-9-sol", "https://api.openai.com/v1/", "openai"),
        ("openai", "openai/gpt-5.6-sol", "https://openrouter.ai/api/v1", "openrouter"),
        ("azure", "gpt-5.6-sol", "https://mine.example/openai/", "azure"),
        ("function", "mine", None, "function"),
    ],
)
def test_a_parents_address_says_which_provider_it_is_on(provider, model_id, url, expected):
    assert catalogue_ref(Router().catalogue, provider, model_id, url, "") == f"{expected}/{model_id}"
