"""Many children from four owners on one ledger, with faulted calls and killed owners. Exits 1 if anything is lost."""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.soaking import checks, merges, plan
from benchmarks.soaking.audit import Audit
from benchmarks.soaking.model import FAULT_KINDS, Model
from benchmarks.soaking.owners import Owners
from tierdown.api.runs import Runs
from tierdown.testing import ScriptedServer

# Where the kills strike, in turn. A moment that is slow to come gives way to any busy owner.
_MOMENTS = ("command", "writer", "any")
_MOMENT_SECONDS = 3
_SHOWN = 15


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--children", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--faults", type=float, default=0.1, help="the share of calls that are faulted")
    parser.add_argument("--seed", type=int, default=1, help="fixes the tasks and the faults, but not the timing")
    parser.add_argument("--seconds", type=float, default=900, help="fail if it has not ended by then")
    return parser.parse_args()


def kill_until_done(owners: Owners, audit: Audit, args: argparse.Namespace) -> None:
    """The kills are spread over the first four fifths of the children."""
    rng, deadline, due_since = random.Random(args.seed), time.monotonic() + args.seconds, None
    while (living := owners.living()) and time.monotonic() < deadline:
        time.sleep(0.02)
        kills = len(owners.clean_ups)
        if kills == args.kills or audit.finished() < 0.8 * args.children * (kills + 1) / args.kills:
            continue
        due_since = due_since or time.monotonic()
        moment = _MOMENTS[kills % len(_MOMENTS)] if time.monotonic() - due_since < _MOMENT_SECONDS else "any"
        busy = sorted(living[pid] for pid in audit.busy_owners(writing=moment != "any") if pid in living)
        if busy := [slot for slot in busy if moment != "command" or owners.has_commands(slot)]:
            owners.kill_and_replace(rng.choice(busy))
            due_since = None


def soak(scratch: Path, args: argparse.Namespace) -> bool:
    home, workspace, started = scratch / "home", scratch / "work", time.monotonic()
    subprocess.run(["git", "init", "-q", workspace], check=True)
    for name in plan.FILES:
        (workspace / name).write_text(plan.EMPTY_FILE)
    tasks = plan.tasks(args.children, args.seed)
    model = Model(tasks, args.seed, args.faults)
    with ScriptedServer(record=False) as server:
        server.script(model)
        server.write_models(home)
        audit, owners = Audit(home), Owners(scratch, args.children, args.seed)
        try:
            kill_until_done(owners, audit, args)
            trouble = [f"it did not end within {args.seconds:g} s"] if owners.living() else []
        finally:
            owners.stop()
    with Runs(home) as ledger:
        runs = list(ledger.since())
    histories, kills = audit.histories(), len(owners.clean_ups)
    trouble += [f"only {kills} of {args.kills} kills were made"] * (kills < args.kills)
    trouble += [f"the ledger is damaged: {found}" for found in [audit.integrity()] if found != "ok"]

    def counted(counts: Counter[str]) -> str:
        return ", ".join(f"{count} {name}" for name, count in counts.most_common())

    print(f"seed {args.seed}, {time.monotonic() - started:.0f} s, {plan.OWNERS} owners at a time")
    print(f"children: {counted(Counter(task.kind for task in tasks))}")
    print(f"endings:  {counted(Counter(run.status for run in runs))}")
    print(f"calls:    {model.calls.total()}, {model.faults.total()} of them faulted")
    print(f"faults:   {len(model.faults)} of {len(FAULT_KINDS)} kinds: {counted(model.faults)}")
    print(
        f"kills:    {kills}, interrupting {sum(moves.count('interrupted') for moves in histories.values())} runs; "
        f"the slowest clean-up took {max(owners.clean_ups, default=0):.2f} s"
    )
    print(
        f"writes:   {len(model.written)} confirmed, {model.stale_refusals} refused as stale, {model.unknown_outcomes} "
        f"tool calls cut off; {len(model.left_commands)} children left commands running"
    )
    findings = {
        "every run is in exactly one final state": list(checks.endings(tasks, runs, histories)),
        "every final state matches the run's last call": list(checks.truthfulness(tasks, runs, model)),
        "no write is lost or repeated": list(checks.writes(tasks, runs, model, workspace)),
        "every merge and undo is whole or not begun": merges.soak(scratch, args.kills, args.seed),
        "no process is left": owners.survivors,
        "the soak ran as planned": trouble + owners.complaints(),
    }
    for claim, problems in findings.items():
        print(f"FAILED ({len(problems)}): {claim}" if problems else f"ok: {claim}")
        for problem in problems[:_SHOWN]:
            print(f"    {problem}")
    return not any(findings.values())


def main() -> int:
    args = parse()
    scratch = Path(tempfile.mkdtemp(prefix="tierdown-soak-")).resolve()
    if not soak(scratch, args):
        print(f"The ledger and the workspace are kept: TIERDOWN_HOME={scratch / 'home'} tierdown ls")
        return 1
    shutil.rmtree(scratch)
    return 0


if __name__ == "__main__":
    sys.exit(main())
