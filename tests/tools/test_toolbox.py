import subprocess
import sys

import jsonschema
import pytest

from tierdown.tools.output import MARGIN, MAX_BYTES
from tierdown.tools.redact import MARKER, Redactor
from tierdown.tools.specs import SPECS


def test_specs_are_valid_schemas_and_light_to_import():
    for spec in SPECS.values():
        jsonschema.Draft202012Validator.check_schema(spec.parameters)
    code = "import sys, tierdown.tools.specs; print(*{'asyncio', 'subprocess', 'regex'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


async def test_a_tool_that_was_not_granted_is_not_run(make_tools, workspace):
    tools = make_tools(granted=["read", "web_search"])
    assert "Use one of: read." in await tools.error("bash", command="touch x")
    assert "not granted" in await tools.error("write", path="x", content="")
    assert "not granted" in await tools.error("web_search")
    assert not list(workspace.iterdir())


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("read", {}, "`path` is missing"),
        ("read", ["a"], "JSON object"),
        ("read", {"path": 3}, "must be a string"),
        ("read", {"path": "a\0"}, "NUL"),
        ("read", {"path": "nowhere"}, "find or ls"),
        ("read", {"path": "x" * 100_000}, "shorter"),
        ("read", {"path": "a", "limit": "many"}, "must be a number"),
        ("read", {"path": "a", "offset": -1}, "not negative"),
        ("bash", {"command": "true", "timeout": float("nan")}, "must be a number"),
        ("bash", {"command": " "}, "empty"),
        ("grep", {"pattern": "a", "ignore_case": True}, "Did you mean ignoreCase?"),
        ("write", {"path": "a", "content": "", "append": True}, "no argument `append`"),
        ("write", {"path": "a", "content": "\ud83d"}, "surrogate"),
        ("edit", {"path": "a", "oldText": "a"}, "`newText` is missing"),
        ("git", {"command": "push"}, "diff, log, show"),
    ],
)
async def test_bad_arguments_say_how_to_fix_them(tools, name, arguments, advice):
    result = await tools.call(name, arguments)
    assert result.is_error
    assert advice in result.text
    assert len(result.text) < 3000


async def test_plain_slips_are_forgiven(tools, put):
    put({"a": "One\ntwo\n"})
    assert await tools.ok("read", path="@a", offset="2", limit=None) == "two\n"
    assert await tools.ok("grep", pattern="one", ignoreCase="True", limit=5.0, description="look") == "a:1: One"


async def test_nothing_runs_after_closing(tools, workspace):
    await tools.aclose()
    assert "ended" in await tools.error("write", path="a", content="")
    assert (await tools.shell("touch a")).exit_code is None
    assert not list(workspace.iterdir())


def test_redactor_hides_overlapping_and_multiline_keys_but_not_placeholders():
    redact = Redactor(["abcdefgh12", "gh12345678", "abcdefgh", "first-line\nsecond-line\n", "ollama", ""])
    assert redact("<abcdefgh12345678> ollama second-line") == f"<{MARKER}> ollama {MARKER}"


async def test_no_tool_shows_a_key(tools, repo, put, sh, key):
    put({key: key})
    sh("git add . && git commit -qm one")
    calls = [
        ("read", {"path": key}),
        ("read", {"path": f"missing-{key}"}),
        ("grep", {"pattern": "sk-"}),
        ("find", {"pattern": "*"}),
        ("ls", {}),
        ("git", {"command": "show"}),
        ("bash", {"command": "cat *"}),
    ]
    for name, arguments in calls:
        text = (await tools.call(name, arguments)).text
        assert MARKER in text
        assert "QZ" not in text


@pytest.mark.parametrize("size", [MAX_BYTES + 500, MAX_BYTES + MARGIN + 500, 9_000_000])
async def test_no_cut_shows_half_a_key(tools, put, key, size):
    # Nothing but keys, so that every cut falls inside one.
    put({"a": "x" + key * (size // len(key)), "b": "x" * (MAX_BYTES - 10) + key})
    calls = [
        ("read", {"path": "a"}),
        ("read", {"path": "b"}),
        ("grep", {"pattern": "Z"}),
        ("bash", {"command": "cat a"}),
    ]
    for name, arguments in calls:
        text = await tools.ok(name, **arguments)
        assert "QZ" not in text
        assert "sk-" not in text
