"""What 500 agent files add to the CPU of a repeated `route`, which must still see an edit at once."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.overhead.figures import Figure
from benchmarks.overhead.rig import Rig

ROWS = ("agent-files",)
FILES = 500
PROMPT = "Check one thing, and report it with its path and line.\n" * 120
FORMS = {
    ".claude/agents/{group}/{name}.md": "---\nname: {name}\ndescription: Use it: often\ntools: Read\n---\n{prompt}",
    ".codex/agents/{group}/{name}.toml": 'name = "{name}"\ndeveloper_instructions = """\n{prompt}"""\n',
    ".opencode/agents/{group}/{name}.md": "---\ndescription: Checks\ntools:\n  bash: false\n---\n{prompt}",
    ".tierdown/agents/{group}/{name}.md": "---\nname: {name}\ntier: small\nthinking: low\n---\n{prompt}",
}


def make_project(folder: Path, files: int) -> Path:
    (folder / ".git").mkdir(parents=True)
    forms = list(FORMS.items())
    for number in range(files):
        pattern, text = forms[number % len(forms)]
        path = folder / pattern.format(group=f"group-{number // 50}", name=f"agent-{number}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.format(name=f"agent-{number}", prompt=PROMPT))
    return folder


def route(rig: Rig, project: Path, agent: str) -> tuple[float, str]:
    """The CPU of one whole process, and the level that it chose."""
    command = (rig.command, "route", "--parent", "anthropic/claude-opus-5-5", "--agent", agent, "--json")
    cpu_ms, output = rig.process(*command, env=rig.env(Path(f"{project}-home")), cwd=project)
    return cpu_ms, json.loads(output)["thinking"]


def edit_is_seen(rig: Rig, project: Path) -> bool:
    """The hardest edit to see: the same size, with the modification time put back."""
    path = project / ".tierdown/agents/group-0/agent-3.md"
    status = path.stat()
    before = route(rig, project, "agent-3")[1]
    path.write_text(path.read_text().replace("agent-3", "agent-x").replace("thinking: low", "thinking: max"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    return route(rig, project, "agent-x")[1] != before


def measure(rig: Rig) -> Iterator[Figure]:
    empty, full = make_project(rig.scratch / "no-agents", 0), make_project(rig.scratch / "many-agents", FILES)
    cases = {"none": (empty, "worker"), "a shipped agent": (full, "worker"), "one of them": (full, "agent-0")}
    samples = defaultdict(list)
    for case in cases.values():
        route(rig, *case)  # the first call fills caches
    for name in rig.interleaved(list(cases), quick=True):
        samples[name].append(route(rig, *cases[name])[0])
    failure = "" if edit_is_seen(rig, full) else "an edit was not seen"
    floor = {"no agent files": samples.pop("none")}
    for name, ours in samples.items():
        yield Figure(f"CPU of `route` with {FILES} agent files, for {name}", "ms", ours, floor, 1.5, None, failure)
