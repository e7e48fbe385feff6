"""The providers' official SDKs understand the server, and it understands them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import pytest

from tests.support import eventually
from tests.testing.clients import STATUS_ERRORS, ask
from tierdown.testing import API_KEY, APIS, DEFAULT_TEXT, HttpError, Reply, ToolCall, Usage, error

every_api = pytest.mark.parametrize("api", APIS)
both_ways = pytest.mark.parametrize("stream", [True, False])

FINISHES = {
    "anthropic-messages": {"stop": "end_turn", "length": "max_tokens", "refusal": "refusal"},
    "openai-responses": {"stop": "completed", "length": "max_output_tokens", "refusal": "content_filter"},
    "openai-completions": {"stop": "stop", "length": "length", "refusal": "content_filter"},
    "google-generative-ai": {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"},
}


@every_api
@both_ways
def test_everything_in_a_reply_arrives(server, api, stream):
    calls = [("read", {"path": "é.txt"}), ("ls", {})]
    server.script(
        Reply(
            "Grüße\u2028aus\nKöln",
            deltas=5,
            reasoning="Let me look.",
            signature="c2lnbmVk",
            calls=[ToolCall(*call) for call in calls],
            usage=Usage(input=10, output=7, cache_read=100, cache_write=1000, reasoning=3),
            model="another",
        )
    )
    pieces = []
    heard = ask(server, api, stream=stream, pieces=pieces)
    assert (heard.text, heard.reasoning, heard.calls) == ("Grüße\u2028aus\nKöln", "Let me look.", calls)
    assert heard.signature == (None if api == "openai-completions" else "c2lnbmVk")
    assert (heard.model, heard.prompt_tokens, heard.cached_tokens, heard.output_tokens) == ("another", 1110, 100, 7)
    assert (len(pieces), "".join(pieces)) == ((5, heard.text) if stream else (0, ""))


@every_api
@both_ways
def test_a_request_is_recorded_and_sized(server, api, stream):
    heard = ask(server, api, stream=stream)
    [request] = server.requests
    assert (request.api, request.model, request.stream, request.effort, request.turn) == (api, "m", stream, "low", 0)
    assert (request.system, request.user_texts, request.tools) == ("Be brief.", ["Hello"], ["read"])
    assert any(API_KEY in value for value in request.headers.values())
    assert (heard.text, heard.model, heard.output_tokens) == (DEFAULT_TEXT, "m", 7)
    assert heard.prompt_tokens == pytest.approx(len(request.raw) / 4, abs=1)


@every_api
@pytest.mark.parametrize(("text", "finish"), [("", "stop"), ("Cut o", "length"), ("No.", "refusal")])
def test_how_an_answer_finishes(server, api, text, finish):
    server.script(Reply(text, finish=finish))
    heard = ask(server, api)
    assert (heard.text, heard.finish) == (text, FINISHES[api][finish])


@pytest.mark.parametrize(
    ("api", "code"),
    list(
        zip(APIS, ["rate_limit_error", "rate_limit_exceeded", "rate_limit_exceeded", "RESOURCE_EXHAUSTED"], strict=True)
    ),
)
def test_an_http_error_has_the_apis_shape(server, api, code):
    server.script(error(429, "Slow down", headers={"Retry-After": "7"}))
    with pytest.raises(STATUS_ERRORS, match="Slow down") as raised:
        ask(server, api)
    assert raised.value.code == code if api.startswith("openai") else code in str(raised.value)
    assert (raised.value.response.status_code, raised.value.response.headers["retry-after"]) == (429, "7")


@every_api
@pytest.mark.parametrize(("fault", "complaint"), [("error", "Overloaded"), ("drop", "incomplete chunked|Connection")])
def test_a_stream_breaks_in_the_middle(server, api, fault, complaint):
    server.script(
        Reply("abcd", deltas=4, fault=fault, error=HttpError(503, "Overloaded") if fault == "error" else None)
    )
    pieces = []
    with pytest.raises(Exception, match=complaint):
        ask(server, api, pieces=pieces)
    assert pieces == ["a", "b"]


@every_api
def test_a_stream_ends_early_with_no_sign_of_it(server, api):
    server.script(Reply("abcd", deltas=4, fault="end"))
    pieces = []
    assert ask(server, api, pieces=pieces).finish in (None, "in_progress")
    assert pieces == ["a", "b"]


@every_api
def test_gates_hold_an_answer(server, api):
    before, middle, pieces = threading.Event(), threading.Event(), []
    server.script(Reply("abcd", deltas=4, gate=before, mid_gate=middle))
    with ThreadPoolExecutor() as pool:
        heard = pool.submit(ask, server, api, pieces=pieces)
        try:
            server.wait_for(1)
            assert pieces == []
            before.set()
            eventually(lambda: pieces == ["a", "b"])
            assert not heard.done()
        finally:
            before.set()
            middle.set()
        assert heard.result().text == "abcd"


def test_counting_tokens_is_not_a_model_call(server):
    with anthropic.Anthropic(base_url=server.url, api_key=API_KEY) as client:
        counted = client.messages.count_tokens(model="m", messages=[{"role": "user", "content": "x" * 4000}])
    assert 1000 < counted.input_tokens < 1050
    assert server.requests == []
