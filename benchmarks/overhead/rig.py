"""What every measurement uses: the server's process, scratch homes, and ways to run and check a contender."""

import argparse
import http.client
import itertools
import json
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

from benchmarks.overhead import environments, work
from tests.support import ROOT

T = TypeVar("T")
TIERDOWN = "tierdown"
COMMAND = Path(sys.executable).with_name("tierdown")
PATIENCE_SECONDS = 900
WARM_LAUNCHES = 7
_QUICK_ROUNDS = 7  # of a command that takes a moment, for each round of the rest
_CONFIG = "concurrency = 100000\nmax_turns = 100000\n"


class Broken(Exception):
    """A contender did not do the work, so there is nothing to compare."""


class Outcome(NamedTuple):
    """Of one batch. Times are in seconds since the epoch."""

    batch: work.Batch
    launched_at: float
    first_request_at: float
    cpu: float
    answered: int
    peak_mib: float | None = None

    @property
    def launch_ms(self) -> float:
        return (self.first_request_at - self.launched_at) * 1000

    @property
    def cpu_ms_a_child(self) -> float:
        return self.cpu * 1000 / self.batch.size


class Rig:
    """`python` is that of the tierdown to measure."""

    def __init__(self, scratch: Path, options: argparse.Namespace, url: str, python: Path) -> None:
        self.python, self.command = python, python.with_name("tierdown")
        self.scratch, self.options, self.url = scratch, options, url
        self.port = int(url.rpartition(":")[2])
        self.unstreamed: set[str] = set()  # contenders that made a model call without a stream
        self.give_way: Callable[[], None] = lambda: None  # to the earlier commit's rig
        self._numbers = itertools.count()
        self.workspace = scratch / "work"
        subprocess.run(["git", "init", "-q", self.workspace], check=True)
        (self.workspace / work.FILE).write_text(work.CONTENT + "\n")

    @property
    def checkout(self) -> Path:
        """The folder whose `.venv` holds that Python."""
        return self.python.parents[2]

    def wants(self, *rows: str) -> bool:
        return any(row in self.options.rows for row in rows)

    def peers(self, names: Collection[str]) -> list[str]:
        """Those that --peer names, or all if it names none of them."""
        if self.command != COMMAND:  # they are measured once, beside this checkout
            return []
        return [name for name in names if name in (self.options.peer or ())] or list(names)

    def interleaved(self, contenders: Sequence[T], *, quick: bool = False) -> Iterator[T]:
        """Each once a round, and a different one first each time, so that drift in the machine falls on all alike."""
        for number in range(self.options.rounds * (_QUICK_ROUNDS if quick else 1)):
            first = number % len(contenders)
            for contender in (*contenders[first:], *contenders[:first]):
                yield contender
                if contender == contenders[0]:
                    self.give_way()

    def batch(self, size: int = 1, turns: int = 2) -> work.Batch:
        return work.Batch(f"b{next(self._numbers)}", size, turns)

    def home(self) -> Path:
        """A new TIERDOWN_HOME. It also serves as a new folder for Pi, which reads the same two files."""
        home = self.scratch / f"home-{next(self._numbers)}"
        (home / "agents").mkdir(parents=True)
        (home / "agents" / f"{work.AGENT}.md").write_text(work.AGENT_FILE)
        (home / "config.toml").write_text(_CONFIG)
        shutil.copy(self.scratch / "models.json", home)
        return home

    def env(self, home: Path) -> dict[str, str]:
        return {
            "PATH": f"{self.command.parent}:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "HOME": str(self.scratch / "user"),
            "TIERDOWN_HOME": str(home),
        }

    def process(
        self, *argv: object, env: dict[str, str], stdin: str = "", cwd: Path | None = None
    ) -> tuple[float, str]:
        """The CPU milliseconds of one whole process, and its output."""
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command, folder = list(map(str, argv)), cwd or self.workspace
        done = subprocess.run(
            command, cwd=folder, env=env, input=stdin, capture_output=True, text=True, timeout=PATIENCE_SECONDS
        )
        if done.returncode:
            raise Broken(
                f"{' '.join(command[:3])} exited with {done.returncode}: {(done.stderr or done.stdout)[-1500:]}"
            )
        return (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) * 1000, done.stdout

    def drive(
        self, contender: str, batches: Sequence[work.Batch], home: Path | None = None, *, may_lose: bool = False
    ) -> list[Outcome]:
        """Run the batches in turn, in one new process of a Python contender."""
        python, module = self.python, "native" if contender == TIERDOWN else contender
        if contender in environments.PYTHON_PEERS:
            python, module = environments.python_of(contender), f"{contender.replace('-', '_')}_peer"
        env = self.env(home or self.home()) | {"PYTHONPATH": str(ROOT), "BENCH_BASE_URL": f"{self.url}/v1"}
        env |= {"PYDANTIC_AI_NO_VERSION_CHECK": "1", "PYDANTIC_AI_NO_BANNER": "1"}
        if self.options.profile and contender == TIERDOWN:
            last = batches[-1]
            env["BENCH_PROFILE"] = str(self.options.profile / f"{last.size}-children-{last.turns}-turns.prof")
        _, output = self.process(python, "-m", f"benchmarks.overhead.drivers.{module}", json.dumps(batches), env=env)
        reports = map(json.loads, output.splitlines())
        return [self.outcome(contender, *pair, may_lose=may_lose) for pair in zip(batches, reports, strict=True)]

    def run_command(self, home: Path) -> Outcome:
        """One child through `tierdown run`, launched when the process is started."""
        batch, started = self.batch(), time.time()
        flags = ("--parent", work.PARENT, "--parent-thinking", "high", "--agent", work.AGENT)
        cpu_ms, output = self.process(self.command, "run", batch.task(0), *flags, env=self.env(home))
        report = {"launched_at": started, "cpu": cpu_ms / 1000, "answered": batch.answered_in([output])}
        return self.outcome(TIERDOWN, batch, report)

    def outcome(self, contender: str, batch: work.Batch, report: dict, *, may_lose: bool = False) -> Outcome:
        """A contender's own report with the server's. Raises `Broken` unless every child did exactly the work."""
        seen = self._seen(batch) | report
        expected = {"answered": batch.size, "at_once": batch.size, "requests": batch.size * batch.turns}
        checked = ["at_once"] if may_lose else expected
        if wrong := [f"{key} {seen[key]}, not {expected[key]}" for key in checked if seen[key] != expected[key]]:
            raise Broken(f"{contender}, in a batch of {batch.size}: {'; '.join(wrong)}. {seen['results']}")
        if seen["streamed"] < seen["requests"]:
            self.unstreamed.add(contender)
        return Outcome(batch, *map(seen.get, Outcome._fields[1:]))

    def _seen(self, batch: work.Batch) -> dict:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)
        messages = [{"role": "user", "content": json.dumps({"report": batch.name})}]
        connection.request("POST", "/v1/chat/completions", json.dumps({"messages": messages}))
        with connection.getresponse() as response:
            return json.loads(json.load(response)["choices"][0]["message"]["content"])


@contextmanager
def rig_in(scratch: Path, options: argparse.Namespace, python: Path = Path(sys.executable)) -> Iterator[Rig]:
    command = [sys.executable, "-m", "tierdown.testing", "--script", "benchmarks.overhead.model:answer"]
    with subprocess.Popen([*command, "--models", scratch], cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield Rig(scratch, options, server.stdout.readline().strip(), python)
        finally:
            server.terminate()
