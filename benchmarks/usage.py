"""`tierdown usage` beside ccusage, on made-up transcripts in Claude Code's layout. Exits 1 if their totals differ."""

import argparse
import contextlib
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
CCUSAGE = [ROOT / ".tools/node/bin/node", ROOT / ".tools/hosts/node_modules/.bin/ccusage"]
KINDS = {
    "input": "inputTokens",
    "output": "outputTokens",
    "cache_read": "cacheReadTokens",
    "cache_write": "cacheCreationTokens",
}
OPUS = "claude-opus-5-5"
# Real code, for its share of quotes and line ends.
TEXT = "".join(path.read_text() for path in sorted((ROOT / "src").rglob("*.py")))


def conversation(rng, common, model, start, calls):
    """A call is one to three lines that repeat its usage, and a tool's result, which is stored twice."""

    def text(median):
        at = rng.randrange(len(TEXT) // 2)
        return TEXT[at : at + int(median * rng.lognormvariate(0, 1))]

    def entry(kind, message, at, **more):
        when = datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        ids = {name: str(uuid.UUID(int=rng.getrandbits(128))) for name in ("parentUuid", "uuid")}
        fields = {**ids, "message": message, "type": kind, "timestamp": when, **more, **common}
        return json.dumps(fields, separators=(",", ":")) + "\n"

    for number in range(calls):
        name, at = f"{rng.getrandbits(96):024x}", start + number * 20
        usage = {
            "input_tokens": rng.randrange(10),
            "cache_creation_input_tokens": (written := rng.randrange(4000)),
            "cache_read_input_tokens": 15_000 + number * 900,
            "output_tokens": rng.randrange(20, 900),
            "service_tier": "standard",
            "cache_creation": {"ephemeral_1h_input_tokens": 0, "ephemeral_5m_input_tokens": written},
        }
        for _ in range(rng.choice((1, 2, 2, 3, 3))):
            content = [{"type": "text", "text": text(300)}]
            message = {"id": f"msg_{name}", "role": "assistant", "model": model, "content": content, "usage": usage}
            yield entry("assistant", message, at, requestId=f"req_{name}", effort="high")
        result = text(2000)
        message = {"role": "user", "content": [{"type": "tool_result", "content": result}]}
        yield entry("user", message, at + 1, toolUseResult={"stdout": result})


def write_history(home, size):
    """Sessions over 90 days and 12 projects, each with two children. Returns the last session's file."""
    rng, written = random.Random(1), 0
    while written < size:
        session, project = str(uuid.UUID(int=rng.getrandbits(128))), f"project{rng.randrange(12)}"
        folder = home / ".claude/projects" / f"-work-{project}"
        (folder / session / "subagents").mkdir(parents=True)
        common = {"cwd": f"/work/{project}", "sessionId": session, "version": "2.1.358", "isSidechain": False}
        start = time.time() - 86_400 * rng.uniform(1, 90)
        for agent, model in (("Explore", "claude-haiku-4-5"), ("general-purpose", OPUS), (None, OPUS)):
            name = f"a{rng.getrandbits(64):016x}"
            path = folder / session / f"subagents/agent-{name}.jsonl" if agent else folder / f"{session}.jsonl"
            own = {"isSidechain": True, "agentId": name, "attributionAgent": agent} if agent else {}
            calls = rng.randrange(5, 50) if agent else rng.randrange(10, 250)
            written += path.write_text("".join(conversation(rng, common | own, model or OPUS, start, calls)))
    return path


def measure(argv, env):
    """Seconds, CPU seconds, the peak of its processes' memory together in MiB, and what it printed."""
    before, began, memory, ended = os.times(), time.perf_counter(), [0], threading.Event()

    def watch(process):
        while not ended.wait(0.05):
            with contextlib.suppress(psutil.Error):
                memory.append(sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))

    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE) as process:
        threading.Thread(target=watch, args=[psutil.Process(process.pid)]).start()
        output = process.communicate()[0]
    seconds, after = time.perf_counter() - began, os.times()
    ended.set()
    return seconds, sum(after[2:4]) - sum(before[2:4]), max(memory) / 2**20, json.loads(output)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.usage", description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    ours = [sys.executable, "-P", "-m", "tierdown", "usage", "--json"]
    runs = {"ccusage": [], "first run": [], "next run, one session having grown": []}
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        last = write_history(home, args.megabytes * 10**6)
        env = {"HOME": folder, "TIERDOWN_HOME": f"{folder}/tierdown", "PATH": os.environ["PATH"]}
        theirs, first, following = runs.values()
        for _ in range(args.rounds):
            shutil.rmtree(home / "tierdown", ignore_errors=True)
            theirs.append(measure([*CCUSAGE, "claude", "daily", "--json", "--offline"], env))
            first.append(measure(ours, env))
            with last.open("a") as file:
                file.write('{"type":"last-prompt"}\n')
            following.append(measure(ours, env))
    totals = theirs[0][3]["totals"]
    base = statistics.median(run[1] for run in theirs)
    print("| | CPU seconds | Over ccusage | Peak MiB | Seconds |\n|---|---|---|---|---|")
    for name, found in runs.items():
        seconds, cpu, peak = (statistics.median(run[column] for run in found) for column in range(3))
        print(f"| {name} | {cpu:.2f} | {cpu / base:.2f} | {peak:.0f} | {seconds:.2f} |")
    return any(run[3]["total"][kind] != totals[name] for run in first + following for kind, name in KINDS.items())


if __name__ == "__main__":
    sys.exit(main())
