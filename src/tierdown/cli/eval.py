"""`tierdown eval`: pass rate and real cost on the user's own tasks, under three policies."""

import argparse
import asyncio
from collections import Counter
from collections.abc import Callable

from tierdown.analysis.evaluation import scores, trials
from tierdown.analysis.evaluation.scores import Interval, Results, Score, Trial
from tierdown.cli import options
from tierdown.cli.foreground import on_interrupt
from tierdown.cli.report_text import count, money, percent
from tierdown.engines.table import ENGINES
from tierdown.errors import Refused
from tierdown.terminal import columns, one_line, print_json, print_note, print_result

EXAMPLE = """\
echo '{"task": "Fix the failing test", "verify": "make test"}' > checks.jsonl
tierdown eval checks.jsonl --parent anthropic/claude-opus-5-5 --parent-thinking high --max-cost 2
tierdown eval --sample --parent anthropic/claude-opus-5-5 --parent-thinking high"""

_NAMES = {"parent": "parent", "stepped_down": "stepped down", "climbing": "with climbing"}
_LEFT_OUT = {"faulted": "with a fault", "cut_off": "cut off", "not_started": "not started"}
_STOPPED = {
    "budget": "Stopped at --max-cost, or at a budget in the settings.",
    "faults": f"Stopped after a fault in {trials.FAULTS_IN_A_ROW} tasks in a row.",
    "interrupt": "Interrupted.",
    "error": "Stopped by the error above.",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help='a line for each task: {"task": ..., "verify": ...}')
    parser.add_argument("--sample", action="store_true", help="the 20 shipped tasks, on their own small project")
    parser.add_argument("--parent", metavar="P/ID", help="the parent's model (default: Pi's, else the setting)")
    options.add_catalogue(parser)
    parser.add_argument("--agent", metavar="NAME", help="for lines that name none (default: worker)")
    parser.add_argument(
        "--max-cost",
        type=float,
        metavar="USD",
        help=f"for the whole eval (default: the setting budget_cost, else {trials.DEFAULT_MAX_COST:g})",
    )
    parser.add_argument("--max-turns", type=int, metavar="N", help="model calls for each task and policy")
    parser.add_argument("--max-time", type=options.seconds, metavar="TIME", help="time for each task and policy")
    parser.add_argument("--engine", choices=tuple(ENGINES), help="what runs the children (default: the setting)")


def run(args: argparse.Namespace) -> int:
    if args.sample == (args.file is not None):
        raise Refused("usage", "Give exactly one of FILE and --sample. See `tierdown eval --help`.")
    defaults = {name: getattr(args, name) for name in ("agent", "max_turns", "max_time")}
    request = trials.EvalRequest(
        args.file, defaults, args.parent, args.parent_thinking, args.catalogue, args.engine, args.max_cost
    )
    results = asyncio.run(_run(trials.Evaluation(request, print_note, _tell_progress)))
    print_json(results.to_json()) if args.json else print_result(_text(results))
    return 0 if len(results.compared) == results.tasks else 1


async def _run(evaluation: trials.Evaluation) -> Results:
    with on_interrupt(evaluation.stop):
        return await evaluation.run()


def _tell_progress(task: list[Trial]) -> None:
    outcomes = ", ".join(f"{_NAMES[trial.policy]}: {trial.outcome.replace('_', ' ')}" for trial in task)
    print_note(f"Task {task[0].line} ({one_line(task[0].run.task, 40)}) {outcomes}")


def _text(results: Results) -> str:
    counts = results.counts
    left_out = ", ".join(f"{counts[name]} {words}" for name, words in _LEFT_OUT.items() if counts[name])
    unpriced = f", leaving out {count(results.runs_without_cost, 'run')} with no price" * bool(
        results.runs_without_cost
    )
    summary = [
        f"Compared {counts['compared']} of {count(results.tasks, 'task')}.",
        left_out and f"Left out under every policy: {left_out}.",
        results.stopped and _STOPPED[results.stopped],
        results.spent is not None and f"Spent {money(results.spent)} in all{unpriced}.",
    ]
    parts = [" ".join(str(sentence) for sentence in summary if sentence)]
    if results.compared:
        head = ["policy", "passed", "pass rate", "climbs", "cost", "per passed task", "against parent"]
        parts.append(columns([head, *map(_row, results.scores())]))
        parts.append("\n".join(_starts(results, policy) for policy in ("parent", "stepped_down")))
        few = f", which needs {scores.FEWEST_FOR_BOOTSTRAP} of them" * (
            counts["compared"] < scores.FEWEST_FOR_BOOTSTRAP
        )
        parts.append(
            f"In brackets, {scores.CONFIDENCE:.0%} intervals: Wilson's for pass rates; for costs, a percentile "
            f"bootstrap over tasks{few}.\nCosts are the tokens really used, failed tasks included, at list prices."
        )
    faults = [
        f"  task {trial.line}, {_NAMES[trial.policy]}: {one_line(trial.run.error or trial.run.status, 300)}"
        for task in results.trials
        for trial in task
        if trial.outcome == "fault"
    ]
    if faults:
        parts.append("\n".join(["Faults, which count against no policy:", *faults]))
    return "\n\n".join(parts)


def _starts(results: Results, policy: str) -> str:
    firsts = (trial.run.attempts[0].decision for task in results.compared for trial in task if trial.policy == policy)
    routes = Counter(f"{first.model} at {first.thinking}" if first.thinking else first.model for first in firsts)
    listed = ", ".join(f"{route} ({count(tasks, 'task')})" for route, tasks in routes.most_common())
    return f"{_NAMES[policy].capitalize()}: {listed}."


def _row(score: Score) -> list[str]:
    return [
        _NAMES[score.policy],
        f"{score.passed}/{score.tasks}",
        _estimate(score.pass_rate, score.pass_rate_interval, percent),
        str(score.climbs),
        money(score.cost),
        _estimate(score.cost_per_pass, score.cost_per_pass_interval, money),
        _estimate(score.against_parent, score.against_parent_interval, "{:.2f}x".format),
    ]


def _estimate(value: float | None, interval: Interval | None, shown: Callable[[float], str]) -> str:
    if value is None or interval is None:
        return "-" if value is None else shown(value)
    low, high = interval
    return f"{shown(value)} ({shown(low)} {'or more' if high is None else f'to {shown(high)}'})"
