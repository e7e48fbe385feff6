"""Catalogue entries and a `models.json`, in Pi's format, that point at the server."""

from tierdown.testing.request import Json

API_KEY = "scripted-dummy-key"

# api -> (its scripted provider, the path that the provider's SDK expects in a base URL)
_PROVIDERS = {
    "anthropic-messages": ("scripted-anthropic", ""),
    "openai-responses": ("scripted-responses", "/v1"),
    "openai-completions": ("scripted-completions", "/v1"),
    "google-generative-ai": ("scripted-google", "/v1beta"),
}
_BUILT_IN = {"anthropic": "anthropic-messages", "openai": "openai-responses", "google": "google-generative-ai"}
_INPUT_PRICES = {"opus": 4, "sonnet": 2, "haiku": 1}
_COMPAT = {
    "anthropic-messages": {"forceAdaptiveThinking": True},
    "openai-completions": {"supportsReasoningEffort": True},
}


def base_url(url: str, api: str) -> str:
    return url + _PROVIDERS[api][1]


def _definition(api: str, rung: str) -> Json:
    price = _INPUT_PRICES[rung]
    return {
        "id": f"claude-{rung}-5-5",
        "name": f"Scripted {rung}",
        "reasoning": True,
        "input": ["text", "image"],
        "cost": {"input": price, "output": price * 5, "cacheRead": price / 10, "cacheWrite": price * 1.25},
        "contextWindow": 200_000,
        "maxTokens": 32_000,
        **({"compat": dict(_COMPAT[api])} if api in _COMPAT else {}),
    }


def entry(url: str, api: str, rung: str) -> Json:
    return {**_definition(api, rung), "provider": _PROVIDERS[api][0], "api": api, "baseUrl": base_url(url, api)}


def models_file(url: str) -> Json:
    providers: Json = {name: {"baseUrl": base_url(url, api), "apiKey": API_KEY} for name, api in _BUILT_IN.items()}
    for api, (name, _) in _PROVIDERS.items():
        models = [_definition(api, rung) for rung in _INPUT_PRICES]
        providers[name] = {"baseUrl": base_url(url, api), "api": api, "apiKey": API_KEY, "models": models}
    return {"providers": providers}
