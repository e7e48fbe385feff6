"""Scripts, records and the server's life."""

import asyncio
import http.client
import json
import os
import signal
import subprocess
import sys
import threading

import aiohttp
import pytest

from tests.support import eventually
from tierdown.testing import DEFAULT_TEXT, Reply, ScriptedServer, ToolCall, by_turn, error


def send(url, *, turns=0, path="/v1/chat/completions", body=None, stream=False):
    messages = [{"role": "user", "content": "Hello"}, *[{"role": "assistant", "content": "Hm"}] * turns]
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
    connection.request("POST", path, body or json.dumps({"model": "m", "messages": messages, "stream": stream}))
    return connection


def fetch(url, **options):
    connection = send(url, **options)
    response = connection.getresponse()
    status, body = response.status, response.read()
    connection.close()
    return status, body


def said(url, **options):
    return json.loads(fetch(url, **options)[1])["choices"][0]["message"]["content"]


def test_the_queue_answers_first_then_the_function(server):
    assert said(server.url) == DEFAULT_TEXT
    server.script("one", "", lambda request: request.user_texts[0].upper())
    server.script(Reply("three"))
    assert [said(server.url) for _ in range(5)] == ["one", None, "three", "HELLO", "HELLO"]


def test_by_turn_follows_each_conversation(server):
    server.script(by_turn("first", "second"))
    assert [said(server.url, turns=turns) for turns in (1, 0, 5, 0)] == ["second", "first", "second", "first"]


def test_a_script_may_be_a_coroutine(server):
    async def script(request):
        return request.model

    server.script(script)
    assert said(server.url) == "m"


@pytest.mark.parametrize(("script", "raised"), [(lambda _: 1 / 0, ZeroDivisionError), (lambda _: None, TypeError)])
def test_a_broken_script_fails_its_test(script, raised):
    with pytest.raises(raised), ScriptedServer() as server:
        server.script(script)
        status, _ = fetch(server.url)
    assert status == 400


@pytest.mark.parametrize(
    ("options", "status"),
    [({"path": "/v1/embeddings"}, 404), ({"body": "{"}, 400), ({"body": "[]"}, 400), ({"body": "{}"}, 400)],
)
def test_what_is_not_a_model_call_takes_no_reply(server, options, status):
    server.script("kept")
    assert fetch(server.url, **options)[0] == status
    assert server.requests == []
    assert said(server.url) == "kept"


def test_raw_chunks_and_bodies_are_sent_as_they_are(server):
    server.script(Reply(raw=["data: {", b"\xff\n\n"]), error(502, body="<html>"), error(400, body={"detail": "x"}))
    assert [fetch(server.url) for _ in range(3)] == [
        (200, b"data: {\xff\n\n"),
        (502, b"<html>"),
        (400, b'{"detail": "x"}'),
    ]


def test_malformed_arguments(server):
    server.script(lambda _: Reply(calls=[ToolCall("read", '{"path": ')]))
    [call] = json.loads(fetch(server.url)[1])["choices"][0]["message"]["tool_calls"]
    assert call["function"]["arguments"] == '{"path": '
    _, body = fetch(server.url, path="/v1beta/models/m:generateContent", body='{"contents": []}')
    assert json.loads(body)["candidates"][0]["finishReason"] == "MALFORMED_FUNCTION_CALL"


@pytest.mark.parametrize("reply", [Reply(silent=True), Reply("ab", fault="silence"), Reply(delay=3600)])
def test_a_client_that_hangs_up_is_noticed(server, reply):
    server.script(reply)
    connection = send(server.url, stream=True)
    request = server.wait_for(1)
    assert (server.active, request.abandoned) == (1, False)
    connection.close()
    eventually(lambda: request.abandoned and server.active == 0)


def test_it_stops_with_requests_open():
    with ScriptedServer() as server:
        server.script(Reply(gate=threading.Event()))
        connection = send(server.url)
        server.wait_for(1)
    with pytest.raises(ConnectionError):
        connection.getresponse()
    with pytest.raises(ConnectionRefusedError):
        send(server.url)


def test_waiting_for_a_request_that_never_comes(server):
    with pytest.raises(TimeoutError, match="0 of 1"):
        server.wait_for(1, timeout=0)


async def test_one_gate_holds_many_requests(server):
    gate = threading.Event()
    server.script(lambda request: Reply(request.user_texts[0], gate=gate))

    async def echo(session, text):
        body = {"messages": [{"role": "user", "content": text}]}
        async with session.post(f"{server.base_url()}/chat/completions", json=body) as response:
            return (await response.json())["choices"][0]["message"]["content"]

    texts = [str(number) for number in range(100)]
    async with aiohttp.ClientSession() as session:
        answers = asyncio.gather(*(echo(session, text) for text in texts))
        await asyncio.to_thread(server.wait_for, 100)
        gate.set()
        assert await answers == texts
    assert server.peak == 100


def test_as_a_process(workspace):
    (workspace / "script.py").write_text("def answer(request):\n    return f'turn {request.turn}'\n")
    command = [sys.executable, "-m", "tierdown.testing", "--script", "script:answer", "--models", "home"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert said(url, turns=2) == "turn 2"
        finally:
            os.kill(process.pid, signal.SIGTERM)
    assert process.returncode == 0
    assert json.loads((workspace / "home/models.json").read_text())["providers"]["anthropic"]["baseUrl"] == url
