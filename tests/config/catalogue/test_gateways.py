"""A gateway named by a variable, and a gateway's own names for models."""

import contextlib
import json

import pytest

import tierdown
from tests.real_pi import site_in
from tierdown.config.catalogue.models import load_catalogue
from tierdown.config.credentials import Credentials
from tierdown.config.places import locate
from tierdown.engines.pi.engine import PiEngine
from tierdown.errors import ConfigError, Refused
from tierdown.testing import Reply, Usage

OPUS, SONNET, HAIKU = (f"anthropic/claude-{rung}-5-5" for rung in ("opus", "sonnet", "haiku"))


def write(home, **providers):
    (home / "models.json").write_text(json.dumps({"providers": providers}))


@pytest.mark.parametrize(
    ("name", "api", "parent"),
    [("ANTHROPIC", "anthropic-messages", OPUS), ("OPENAI", "openai-responses", "openai/gpt-5.6-sol")],
)
async def test_the_key_goes_to_the_variables_address_which_the_note_names(server, monkeypatch, name, api, parent):
    monkeypatch.setenv(f"{name}_API_KEY", "the-gateways-key")
    monkeypatch.setenv(f"{name}_BASE_URL", f" {server.base_url(api)}?token=a-secret-token ")
    async with tierdown.Runtime(parent) as runtime:
        run = await runtime.run("Look.")
    assert run.status == "completed"
    assert "the-gateways-key" in str(server.requests[0].headers)
    assert f"called at {server.base_url(api)}, as {name}_BASE_URL says" in run.decision.note
    assert "a-secret-token" in Credentials(locate()).secrets()

    monkeypatch.delenv(f"{name}_BASE_URL")  # the key may now be the vendor's
    async with tierdown.Runtime(parent) as runtime:
        with pytest.raises(Refused, match=f"Set {name}_BASE_URL to that again"):
            await runtime.resume(run.id, "More.")


def test_which_address_wins(home, monkeypatch):
    def address(model=None):
        return Credentials(locate()).access(model or load_catalogue(locate()).get(OPUS))

    stored_earlier = load_catalogue(locate()).get(OPUS)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "some-key")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://api.anthropic.com/")
    assert "called at" not in tierdown.route(parent=OPUS).note
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "gateway.invalid:4000")
    assert address().fix == "Correct ANTHROPIC_BASE_URL."
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://gateway.invalid")
    assert address().base_url == address(stored_earlier).base_url == "https://gateway.invalid"
    write(home, anthropic={"baseUrl": "https://api.anthropic.com"})
    assert address().base_url == "https://api.anthropic.com"


async def test_pis_engine_follows_the_variable_too(tmp_path):
    with site_in(tmp_path) as site:
        server = site.server
        (tmp_path / "bare").mkdir()
        variables = {"ANTHROPIC_API_KEY": "the-gateways-key", "ANTHROPIC_BASE_URL": server.url}
        pi = PiEngine(site.command(), site.root, site.env(PI_CODING_AGENT_DIR=str(tmp_path / "bare"), **variables))
        async with contextlib.aclosing(pi), tierdown.Runtime(OPUS, engine=pi) as runtime:
            prepared = await runtime.prepare("Look.")
            assert f"called at {server.url}" in prepared.job.decision.note
            run = await runtime.start(prepared).wait()
    assert (run.status, len(server.requests)) == ("completed", 1), run.error


def gateway(home, server, api, **more):
    models = [{"id": "smart", "like": OPUS}, {"id": "steady", "like": SONNET, **more}, {"id": "quick", "like": HAIKU}]
    write(home, gw={"api": api, "baseUrl": server.base_url(api), "apiKey": "none", "models": models})


@pytest.mark.parametrize("api", ["anthropic-messages", "openai-completions"])
def test_like_gives_the_prices_limits_levels_and_place(home, server, api):
    gateway(home, server, api, cost={"input": 1.5})
    catalogue = load_catalogue(locate())
    ours, original = catalogue.get("gw/steady"), catalogue.get(SONNET)
    assert ours.cost == {**original.cost, "input": 1.5}
    assert (ours.context_window, ours.max_tokens) == (original.context_window, original.max_tokens)
    assert (ours.level_map, ours.takes_images) == (original.level_map, True)
    assert (ours.compat == original.compat) == (api == original.api)

    server.script(Reply("Done.", model=original.id, usage=Usage(input=1000)))
    run = tierdown.run("Look.", parent=tierdown.Parent("gw/smart", "high"), settings={"strategy": "ladder"})
    assert (server.requests[0].model, server.requests[0].effort) == ("steady", "medium")
    assert b"cache_control" in server.requests[0].raw and "store" not in server.requests[0].body
    assert (run.cost, run.warnings) == (pytest.approx(0.0015), ("The child changed no file.",))
    assert tierdown.route(parent="gw/smart", agent="explore").model == "gw/quick"


@pytest.mark.parametrize(("like", "hint"), [("anthropic/claude-sonet-5-5", SONNET), ("sonnet", "provider/modelId")])
def test_a_like_that_names_nothing_is_refused(home, server, like, hint):
    gateway(home, server, "openai-completions", like=like)
    with pytest.raises(ConfigError, match=rf"models\.json.*{like}.*{hint}"):
        tierdown.route(parent="gw/smart")
