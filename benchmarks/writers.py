"""What snapshots and worktrees cost, in time, memory and disk. Exits 1 if a "must reach" is missed."""

import argparse
import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import tierdown
from benchmarks.overhead import report
from benchmarks.overhead.figures import Figure
from tests.support import TIERDOWN
from tierdown.testing import Reply, Request, ScriptedServer, call

SMALL, LARGE, HUGE = 10, 10_000, 100_000
_COMMANDS = 6
_UNDONE = 400
# Runs a command, and prints the most memory that it or any process of its own took. It must start from a small process.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024))
"""


class Model:
    """Does what the task's first word says. It notes how long it waits for each command's result."""

    def __init__(self) -> None:
        self.waits: list[float] = []
        self._replied_at = 0.0

    async def __call__(self, request: Request) -> Reply | str:
        kind, name, seconds = request.user_texts[0].split()[:3]
        if kind == "idle" and request.turn > 1:  # the first command also waits for the first snapshot
            self.waits.append(time.monotonic() - self._replied_at)
        await asyncio.sleep(float(seconds))
        self._replied_at = time.monotonic()
        if kind == "shell" and not request.turn:
            return call("bash", command=request.user_texts[0].splitlines()[0].split(maxsplit=3)[3])
        if kind == "idle":
            return call("bash", command=f"true {request.turn}") if request.turn < _COMMANDS else "Done."
        return "Done." if request.turn else call("bash", command=f"echo $RANDOM$$ > {name}")


def repository(scratch: Path, files: int) -> Path:
    root = scratch / str(files)
    if not root.exists():
        for number in range(files):
            (folder := root / f"part{number // 2000}/topic{number // 40}").mkdir(parents=True, exist_ok=True)
            (folder / f"file{number}.py").write_text(f"VALUE = {number}\n" * 40)
        commit = "git -c user.name=b -c user.email=b@example.invalid -c gc.auto=0 commit -qm start"
        subprocess.run(
            f"git init -q && git add . && {commit} && sleep 1 && git status -s", shell=True, cwd=root, check=True
        )
    return root


def run(root: Path, tasks: list[str], **options: object) -> float:
    async def launch_all() -> list[tierdown.Run]:
        async with tierdown.Runtime(workspace=root) as runtime:
            return await asyncio.gather(*(runtime.run(task, **options) for task in tasks))

    started = time.monotonic()
    for ended in asyncio.run(launch_all()):
        if (ended.status, ended.changes) != ("completed", "none" if ended.task.startswith("idle") else "applied"):
            sys.exit(f"A child did not do its work: {ended.summary()}")
    return time.monotonic() - started


def process(root: Path, *argv: str) -> float:
    started = time.monotonic()
    subprocess.run(argv, cwd=root, check=True, capture_output=True)
    return time.monotonic() - started


def in_turn(rounds: int, **measures: Callable[[], float]) -> dict[str, list[float]]:
    """Each once a round, so that drift in the machine falls on all alike."""
    samples = defaultdict(list)
    for _ in range(rounds):
        for name, measure in measures.items():
            samples[name].append(measure())
    return samples


def side_by_side(scratch: Path, model: Model) -> Iterator[Figure]:
    root, tasks = repository(scratch, SMALL), [f"write out{number} 2" for number in range(8)]
    isolated, in_place = (run(root, tasks, isolate=each, verify="true") for each in (True, False))
    yield Figure("Eight isolated writers whose model takes 4 s", "s", [isolated], {"in place": [in_place]}, 0.3, None)
    isolated, in_place = (run(root, tasks, isolate=each, verify="sleep 2") for each in (True, False))
    yield Figure("The same, with a check that takes 2 s", "s", [isolated], {"in place": [in_place]}, 1, None)


def snapshots(scratch: Path, model: Model) -> Iterator[Figure]:
    small, task = repository(scratch, SMALL), ["write out 0"]
    for files in (LARGE, HUGE):
        root = repository(scratch, files)
        first, first_worktree = run(root, task), run(root, task, isolate=True)
        print(f"{files:,} files: the first run took {first:.1f} s, and the first isolated one {first_worktree:.1f} s")
        times = in_turn(
            5,
            small=lambda: run(small, task),
            snapshots=lambda root=root: run(root, task),
            worktree=lambda root=root: run(root, task, isolate=True),
        )
        for name, what, most in (("snapshots", "Snapshots", 0.3), ("worktree", "A reused worktree", 1)):
            added = [each - statistics.median(times["small"]) for each in times[name]]
            if files == LARGE:
                yield Figure(f"{what}, {files:,} files: added to a run", "s", added, {}, most, None)
            else:  # there is no target at this size
                print(f"{what}, {files:,} files: {statistics.median(added):.1f} s added to a run")


def commands(scratch: Path, model: Model) -> Iterator[Figure]:
    def waits(root: Path, *, isolate: bool) -> list[float]:
        model.waits = []
        run(root, ["idle none 1.5"], isolate=isolate)
        return [each * 1000 for each in model.waits]

    small, huge = repository(scratch, SMALL), repository(scratch, HUGE)
    in_place = waits(huge, isolate=False)
    status = [process(huge, "git", "status") * 1000 for _ in range(_COMMANDS)]
    yield Figure(f"The wait for `bash true`, {HUGE:,} files", "ms", in_place, {"git status": status}, 1.5, None)
    run(huge, ["idle none 0"], isolate=True)  # the disk takes a while to write a new worktree
    os.sync()
    few, many = [], []
    for _ in range(3):
        few += waits(small, isolate=True)
        many += waits(huge, isolate=True)
    yield Figure("The same, isolated", "ms", many, {f"{SMALL} files": few}, 1.2, None)  # equal, but for noise


def cold(scratch: Path, model: Model) -> Iterator[Figure]:
    root, plain = repository(scratch, SMALL), (*TIERDOWN, "run", "write out 0")
    times = in_turn(
        9, plain=lambda: process(root, *plain), isolated=lambda: process(root, *plain, "--isolate", "--verify", "true")
    )
    yield Figure("A cold `run` with a check, isolated", "s", times["isolated"], {"plain": times["plain"]}, 1.2, None)


def watching(scratch: Path, model: Model) -> Iterator[Figure]:
    """A folder that checks may write keeps any copy from standing in, so paths are watched on every back end."""
    root = repository(scratch, LARGE)
    (root / "reports").mkdir(exist_ok=True)
    check = f"{sys.executable} -X pycache_prefix=$TMPDIR -m compileall -qf ."

    def seconds(**options: object) -> float:
        started = time.monotonic()
        ended = tierdown.run("write out 0", workspace=root, hold=True, verify=check, **options)
        if not ended.verified:
            sys.exit(f"A child's work was not verified: {ended.summary()}")
        return time.monotonic() - started

    seconds(sandbox=False)  # makes the worktree
    settings = {"sandbox_allow": [str(root / "reports")]}
    times = in_turn(3, plain=lambda: seconds(sandbox=False), watched=lambda: seconds(settings=settings))
    name = f"A held run whose check compiles {LARGE:,} files, with its paths watched"
    yield Figure(name, "s", times["watched"], {"unwatched": times["plain"]}, 4, None)


def undo(scratch: Path, model: Model) -> Iterator[Figure]:
    def prepared(files: int) -> Callable[[], float]:
        """Every file is in one folder, beside a `__pycache__` that has as many."""
        root = scratch / f"undo-{files}"
        (root / "__pycache__").mkdir(parents=True)
        for number in range(files):
            (root / f"module{number}.py").write_text(f"VALUE = {number}\n")
        ended = shell_run(root, "sed -i s/VALUE/OTHER/ *.py")

        def seconds() -> float:
            for number in range(files):
                (root / f"__pycache__/module{number}.cpython-311.pyc").touch()
            os.sync()  # a file that has not reached the disk yet is ten times as quick to replace
            with tierdown.Runs() as runs:
                started = time.monotonic()
                runs.undo(ended.id)
                took = time.monotonic() - started
                runs.apply(ended.id)
            return took

        return seconds

    times = in_turn(7, few=prepared(_UNDONE), many=prepared(10 * _UNDONE))
    yield Figure(f"Undo of {10 * _UNDONE:,} files", "s", times["many"], {f"{_UNDONE:,} files": times["few"]}, 12, None)


def memory(scratch: Path, model: Model) -> Iterator[Figure]:
    for files in (1, 10):
        root = scratch / f"memory-{files}"
        root.mkdir()
        for number in range(files):
            subprocess.run(
                f"head -c {200_000_000 // files} /dev/urandom > data{number}", shell=True, cwd=root, check=True
            )
        ended = shell_run(root, "rm data*")
        measured = subprocess.run(
            [sys.executable, "-c", _PEAK, *TIERDOWN, "undo", ended.id], capture_output=True, check=True
        )
        failure = "" if len(os.listdir(root)) == files else "the files did not come back"
        what = "one file" if files == 1 else f"{files} files"
        yield Figure(f"Memory to restore 200 MB in {what}", "MiB", [float(measured.stdout)], {}, 150, None, failure)


def dependencies(scratch: Path, model: Model) -> Iterator[Figure]:
    root = scratch / "dependencies"
    for number in range(5000):
        (folder := root / f"node_modules/package{number // 25}").mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.js").write_bytes(os.urandom(20_000))
    pools = scratch / "home/cache/worktrees"
    before = _disk_mib(pools)
    run(root, [f"write out{number} 2" for number in range(8)], isolate=True)
    one = {"one copy": [_disk_mib(root / "node_modules")]}
    yield Figure("Disk for `node_modules` in eight worktrees", "MiB", [_disk_mib(pools) - before], one, 1.5, None)


def shell_run(root: Path, line: str) -> tierdown.Run:
    ended = tierdown.run(f"shell none 0 {line}", workspace=root)
    if (ended.status, ended.changes) != ("completed", "applied"):
        sys.exit(f"A child did not do its work: {ended.summary()}")
    return ended


def _disk_mib(folder: Path) -> float:
    """Hard links count once. Clones count each time, so this says too much on a disk that can clone."""
    statuses = (each.lstat() for each in folder.rglob("*"))
    return sum({status.st_ino: status.st_blocks for status in statuses}.values()) * 512 / 1024**2


def main() -> int:
    rows = {
        row.__name__: row for row in (side_by_side, snapshots, commands, cold, watching, undo, memory, dependencies)
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.writers", description=__doc__)
    parser.add_argument("--row", action="append", choices=rows, help="by default all; repeats")
    chosen, model = parser.parse_args().row or rows, Model()
    with tempfile.TemporaryDirectory(prefix="tierdown-bench-") as name, ScriptedServer(record=False) as server:
        scratch = Path(name).resolve()
        os.environ.update(HOME=str(scratch / "user"), TIERDOWN_HOME=str(scratch / "home"))
        server.script(model)
        server.write_models(scratch / "home")
        (scratch / "home/config.toml").write_text(
            f'parent = "{server.model("anthropic-messages")}"\nstrategy = "ladder"'
        )
        run(repository(scratch, SMALL), ["write out 0"])  # loads the SDK
        figures = [figure for row in chosen for figure in rows[row](scratch, model)]
        print(report.tables(figures, ()), flush=True)  # before the clean-up, which can take minutes
    return 0 if all(figure.passes for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
