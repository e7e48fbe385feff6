"""What 500 agent files add to a repeated `tierdown route`, as a ratio of CPU time within one run.

    python benchmarks/agent_files.py

Exits 1 if the ratio is over 1.5, or if an edit is not seen by the very next call.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

FILES = 500
ROUNDS = 21
TARGET = 1.5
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


def route(project: Path, agent: str) -> tuple[float, str]:
    """The CPU seconds of one whole process, and the level that it chose."""
    env = {"HOME": str(project.parent / "user"), "TIERDOWN_HOME": f"{project}-home"}
    command = ["route", "--parent", "anthropic/claude-opus-5-5", "--agent", agent, "--json"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output = subprocess.check_output([sys.executable, "-m", "tierdown", *command], cwd=project, env=env)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, json.loads(output)["thinking"]


def edit_is_seen(project: Path) -> bool:
    """The hardest edit to see: the same size, with the modification time put back."""
    path = project / ".tierdown/agents/group-0/agent-3.md"
    status = path.stat()
    before = route(project, "agent-3")[1]
    path.write_text(path.read_text().replace("agent-3", "agent-x").replace("thinking: low", "thinking: max"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    return route(project, "agent-x")[1] != before


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        empty, full = make_project(Path(scratch, "empty"), 0), make_project(Path(scratch, "full"), FILES)
        cases = {
            "no files, worker": (empty, "worker"),
            f"{FILES} files, worker": (full, "worker"),
            f"{FILES} files, one of them": (full, "agent-0"),
        }
        first = {label: route(*case)[0] for label, case in cases.items()}
        # Interleaved, so that a change in the machine's load falls on every case alike.
        rounds = [[route(*case)[0] for case in cases.values()] for _ in range(ROUNDS)]
        medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
        seen = edit_is_seen(full)
    for label, median in zip(cases, medians, strict=True):
        times = f"first {first[label] * 1000:4.0f} ms  repeated {median * 1000:4.0f} ms"
        print(f"{label:24} {times}  {median / medians[0]:.2f}x")
    print(f"an edit is seen at once: {'yes' if seen else 'NO'}")
    return 0 if seen and max(medians) / medians[0] <= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
