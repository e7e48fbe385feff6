"""Claude Code's transcripts. Each block of an answer is a line that repeats its usage, and a fork copies lines."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache

from tierdown.base.types import Json
from tierdown.config.places import Places
from tierdown.hosts.claude_code.aliases import bare_id
from tierdown.hosts.claude_code.files import AGENT_TOOLS, child_facts
from tierdown.hosts.history.calls import CallSource, RecordedLaunch, Sheet, files_under, milliseconds

_PROVIDER = "anthropic"
_METERED = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_PROMPT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_LAUNCH_MARK = re.compile(rb'"name":"(?:Agent|Task)"')
_HEAD = 500  # bytes, in which a line says what it is


def files(places: Places) -> Iterator[str]:
    for home in _homes(places):
        yield from files_under(os.path.join(home, "projects"), ".jsonl")


def _homes(places: Places) -> list[str]:
    """`CLAUDE_CONFIG_DIR` may list several, with commas between. Some releases of 2025 used the folder for settings."""
    chosen = os.environ.get("CLAUDE_CONFIG_DIR", "")
    if not chosen.strip():
        older = os.path.join(os.environ.get("XDG_CONFIG_HOME") or places.user / ".config", "claude")
        return [str(places.user / ".claude"), older]
    names = [chosen, *(name.strip() for name in chosen.split(","))]  # one folder's name may hold a comma
    return list(dict.fromkeys(os.path.realpath(os.path.expanduser(name)) for name in names if name))


def read(path: str, sheet: Sheet) -> None:
    transcript = _Transcript(path, sheet)
    sheet.scan(path, transcript.wants, transcript.take)


class _Transcript:
    def __init__(self, path: str, sheet: Sheet) -> None:
        self._sheet = sheet
        self._name = os.path.basename(path).removesuffix(".jsonl")
        self._own_id = self._name.removeprefix("agent-") if self._name.startswith("agent-") else None
        self._facts = child_facts(path) if self._own_id else {}
        self._project = ""  # the first folder, since later lines follow the shell
        self._latest_time = 0
        self._marks = [b"\0"]  # what a line holds if it repeats the last call
        self._keys: dict[tuple[str, str], str] = {}  # by message id and request
        self._look_alikes: Counter[str] = Counter()
        self._open_launches: dict[str, RecordedLaunch] = {}  # by the id of the tool call, until its result
        self._source = cache(self._make_source)

    def wants(self, line: bytes) -> bool:
        """Most bytes are tools' results, and most other lines repeat the call before. Both can be told at a glance."""
        head = line[:_HEAD]
        if b'"message":{"role":"user"' in head:
            return any(call.encode() in line for call in self._open_launches)
        if self._marks[0] in head and all(line.rfind(mark) >= 0 for mark in self._marks[1:]):
            return bool(_LAUNCH_MARK.search(line))
        return line.rfind(b'"usage"') >= 0 or b'"modelUsage"' in head or bool(self._open_launches)

    def take(self, entry: Json) -> None:
        self._project = self._project or entry.get("cwd") or ""
        session = entry.get("sessionId") or self._name
        child = entry.get("agentId") or self._own_id
        if not child and entry.get("isSidechain"):
            child = _unnamed_child(session)
        if not child and entry.get("teamName") and entry.get("agentName"):  # a teammate in a pane of its own
            child = session
        kind = entry.get("type")
        if kind == "assistant":
            self._take_answer(entry, session, child)
        elif kind == "user" and self._open_launches:
            self._take_results(entry, session)
        elif kind == "cost-state" and self._latest_time:
            self._take_meter(entry, session)
        elif kind == "progress" and entry["data"].get("type") == "agent_progress":
            self._take_progress(entry, session)

    def _take_progress(self, entry: Json, session: str) -> None:
        """In older releases, a child's line is inside one of its parent's."""
        call = entry.get("parentToolUseID", "")
        child = entry["data"].get("agentId") or call
        if launch := self._open_launches.pop(call, None):
            self._sheet.add_launch(launch._replace(child=child))
        inner = entry | entry["data"]["message"]
        if inner.get("type") == "assistant":
            self._take_answer(inner, session, child)

    def _take_meter(self, entry: Json, session: str) -> None:
        began = str(entry["startTime"])
        for model, used in entry["modelUsage"].items():
            meter = CallSource("meter", session, session, _PROVIDER, bare_id(model), parent=began)
            self._sheet.add(f"{session} {began} {model}", meter, self._latest_time, *map(used.get, _METERED))

    def _take_answer(self, entry: Json, session: str, child: str | None) -> None:
        message = entry["message"]
        used = message.get("usage")
        if not used or message.get("model") == "<synthetic>":
            return
        when = milliseconds(entry["timestamp"])
        effort = entry.get("effort") if isinstance(entry.get("effort"), str) else ""
        agent = entry.get("attributionAgent")
        skill = entry.get("attributionSkill")
        source = self._source(session, child, agent, skill, message["model"], effort, used.get("speed"))
        key = self._key(entry, message)
        self._add(key, source, when, used)
        for number, part in enumerate(used.get("iterations") or ()):  # these two kinds are not in the call's own usage
            if part.get("type") == "advisor_message":
                advisor = source._replace(model=part["model"], effort="", speed="", purpose="advisor")
                self._add(f"{key} {number}", advisor, when, part)
            elif part.get("type") == "compaction":
                self._add(f"{key} {number}", source, when, part)
        self._latest_time = when
        self._marks = _marks(entry, message)
        self._open_launches_in(message, when)

    def _add(self, key: str, source: CallSource, when: int, used: Json) -> None:
        fresh, read, written = map(used.get, _PROMPT)
        for_an_hour = (used.get("cache_creation") or {}).get("ephemeral_1h_input_tokens")
        self._sheet.add(key, source, when, fresh, used.get("output_tokens"), read, written, for_an_hour)

    def _key(self, entry: Json, message: Json) -> str:
        """What is the same in every copy of a call, and differs between calls.

        A gateway may give every answer one id. Newer releases name each request themselves. In older ones a copy may
        have a new `requestId`, so that only tells apart calls of one file whose id and prompt size are the same.
        """
        name = message.get("id") or entry.get("requestId") or entry["uuid"]
        if own_name := entry.get("requestRef"):
            return f"{name} {own_name}"
        looks = f"{name} {[message['usage'].get(kind) or 0 for kind in _PROMPT]}"
        request = (name, entry.get("requestId") or looks)
        if request not in self._keys:
            self._look_alikes[looks] += 1
            self._keys[request] = f"{looks} {self._look_alikes[looks]}"
        return self._keys[request]

    def _make_source(
        self, session: str, child: str | None, agent: str | None, skill: str | None, model: str, effort: str, speed: str
    ) -> CallSource:
        own = CallSource("parent", session, session, _PROVIDER, model, effort=effort, project=self._project)
        if speed and speed != "standard":
            own = own._replace(speed=speed)
        if not child:
            return own
        name = self._facts.get("agentType") or agent or ""
        parent = self._facts.get("parentAgentId") or session
        own = own._replace(role="child", thread=child, agent=name, parent=parent)
        if child == session:  # whose transcript does not name its lead's session
            return own._replace(agent=name or "teammate", parent="")
        if self._facts.get("inWorkflowRun"):
            return own._replace(way="workflow")
        if skill and self._facts and not self._facts.get("toolUseId"):
            return own._replace(way="skill")
        return own._replace(way="fork") if name == "fork" else own

    def _open_launches_in(self, message: Json, when: int) -> None:
        blocks = message.get("content")
        for block in blocks if isinstance(blocks, list) else ():
            if block.get("type") == "tool_use" and block.get("name") in AGENT_TOOLS:
                given = block["input"]
                agent = given.get("subagent_type") or "general-purpose"
                self._open_launches[block["id"]] = RecordedLaunch(
                    "", when, str(agent), names_model=bool(given.get("model"))
                )

    def _take_results(self, entry: Json, session: str) -> None:
        blocks = entry["message"]["content"]
        result = entry.get("toolUseResult")
        facts = result if isinstance(result, dict) else {}
        for block in blocks if isinstance(blocks, list) else ():
            launch = self._open_launches.pop(block.get("tool_use_id"), None)
            if not launch or block.get("is_error") or facts.get("status") == "teammate_spawned":
                continue  # a teammate's result does not give the id that its transcript has
            self._sheet.add_launch(launch._replace(child=facts.get("agentId") or _unnamed_child(session)))


def _unnamed_child(session: str) -> str:
    """The oldest releases gave children no id, so all those of a session count as one."""
    return f"{session} sidechain"


def _marks(entry: Json, message: Json) -> list[bytes]:
    """The fields that tell a call from the next, as a line spells them. A comma ends each number."""
    used = message["usage"]
    marks = [f'"id":"{message.get("id")}"', f'"output_tokens":{used.get("output_tokens")},']
    request = "requestRef" if entry.get("requestRef") else "requestId"
    if entry.get(request):
        marks.append(f'"{request}":"{entry[request]}"')
    else:
        marks += [f'"{kind}":{used[kind]},' for kind in _PROMPT if kind in used]
    return [mark.encode(errors="replace") for mark in marks]
