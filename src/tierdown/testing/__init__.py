"""A scripted model server on loopback, for tests, benchmarks and the demo. It proves plumbing, never quality.

It speaks the four `APIS`, streaming or not, and one script serves all of them:

    with ScriptedServer() as server:
        server.write_models(home)  # models.json, which tierdown and Pi both read
        server.script(call("read", path="a.txt"), Reply("It says hello.", deltas=5))
        ...  # run a child under server.model("openai-responses"), or under anthropic/claude-opus-5-5
        assert server.requests[1].tool_results == ["hello"]

Scripts
    server.script(reply, "text", ...)   adds to a queue, one reply a request
    server.script(function)             Request -> Reply | str, for whatever the queue does not answer. It runs on
                                        the server's loop, so it must not block: use a gate, or `async def`. What it
                                        raises is raised again when the `with` block ends.
    server.script(by_turn(a, b))        every conversation gets a, then b: for concurrent children
    With nothing scripted the answer is DEFAULT_TEXT.

Replies (every field is described in `Reply`)
    Reply("text", deltas=50, reasoning="hm", usage=Usage(input=10, output=5, cache_read=90), model="another")
    call("grep", pattern="x")    Reply(calls=[ToolCall("ls", {}), ToolCall("read", '{"malformed')])
    Reply("cut o", finish="length")    Reply("No.", finish="refusal")    Reply()  # an empty answer
    error(429, "Slow down", headers={"Retry-After": "1"})    error(429, "No credit", code="insufficient_quota")
    Reply("partial text", fault="error" | "drop" | "end" | "silence")  # in mid-answer
    Reply("late", gate=event, delay=0.1)    Reply("in halves", mid_gate=event)    Reply(silent=True)
    Reply(raw=[b"data: {\\n\\n"])

What was asked (see `Request`)
    server.requests, server.wait_for(count), server.active, server.peak (most requests open at once)
    request.api .model .path .headers .raw .body .stream .system .tools .user_texts .tool_results .turn .text
    .effort .images .signatures .abandoned

Pointing a client at it
    server.base_url(api)          as a catalogue's `baseUrl`, `--base-url` or the provider's SDK takes it
    server.write_models(folder)   redirects anthropic, openai and google with the key API_KEY, and adds the providers
                                  scripted-anthropic, scripted-responses, scripted-completions and scripted-google,
                                  each with claude-opus-5-5, claude-sonnet-5-5 and claude-haiku-5-5, priced
    server.model(api, "haiku")    one of those as `provider/id`; the default is opus
    server.entry(api, "haiku")    its catalogue entry, as a dict

As a process of its own, which prints its URL on the first line: `python -m tierdown.testing --help`.
"""

from tierdown.testing.apis import APIS
from tierdown.testing.models import API_KEY
from tierdown.testing.reply import DEFAULT_TEXT, HttpError, Reply, ToolCall, Usage, by_turn, call, error
from tierdown.testing.request import Request
from tierdown.testing.server import ScriptedServer

__all__ = [
    "APIS",
    "API_KEY",
    "DEFAULT_TEXT",
    "HttpError",
    "Reply",
    "Request",
    "ScriptedServer",
    "ToolCall",
    "Usage",
    "by_turn",
    "call",
    "error",
]
