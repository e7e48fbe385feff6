"""`tierdown eval`: pass rate and real cost on the user's own tasks, under each policy or on many options."""

import argparse
import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from tierdown.analysis.evaluation import scores
from tierdown.analysis.evaluation.bench import DEFAULT_MAX_COST, Bench, EvalRequest
from tierdown.analysis.evaluation.runner import FAULTS_IN_A_ROW, TrialRunner
from tierdown.analysis.evaluation.scores import EvalResults, Interval, Score, Trial
from tierdown.analysis.evaluation.survey import MAX_TRIALS, Survey
from tierdown.analysis.evaluation.task_file import MAX_TASKS
from tierdown.analysis.evaluation.trials import PolicyComparison
from tierdown.analysis.models.options import tabulate
from tierdown.analysis.seats import is_worth_a_switch
from tierdown.api.routing import Router
from tierdown.base.terminal import counted, fitted, one_line, print_json, print_note, print_prose
from tierdown.cli import launch_flags, options
from tierdown.cli.figures import money, percent
from tierdown.cli.models import evidence
from tierdown.cli.runs.foreground import on_interrupt
from tierdown.config.evidence.totals import sources_of
from tierdown.decide.decision import Decision
from tierdown.engines.table import ENGINES
from tierdown.errors import Refused

EXAMPLE = """\
echo '{"task": "Fix the failing test", "verify": "make test"}' > checks.jsonl
tierdown eval checks.jsonl --parent anthropic/claude-opus-5-5 --max-cost 2
tierdown eval --sample --parent anthropic/claude-opus-5-5
tierdown eval --from-git 20 --test "make test" --options auto \\
    --save my-repo --max-cost 50"""

_NAMES = {"parent": "parent", "stepped_down": "stepped down", "climbing": "with climbing", "lead": "lead"}
_LEFT_OUT = {"faulted": "with a fault", "cut_off": "cut off", "not_started": "not started"}
_STOPPED = {
    "budget": "Stopped at --max-cost, or at a budget in the settings.",
    "faults": f"Stopped after a fault in {FAULTS_IN_A_ROW} tasks in a row.",
    "interrupt": "Interrupted.",
    "error": "Stopped by the error above.",
    "too_hard": "Stopped, since the parent passes too few of these tasks.",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help='a line for each task: {"task": ..., "verify": ...}')
    parser.add_argument("--sample", action="store_true", help="the 20 shipped tasks, on their own small project")
    parser.add_argument(
        "--from-git", type=int, metavar="N", help="make N tasks from recent commits, and keep them in a file"
    )
    parser.add_argument("--test", metavar="COMMAND", help="with --from-git, what runs the project's tests")
    parser.add_argument("--options", metavar="LIST", help="measure these, not the policies: auto, or P/ID:LEVEL,...")
    parser.add_argument("--trials", type=int, metavar="N", help="trials of each option on each task (default: 1)")
    parser.add_argument("--save", metavar="NAME", help="add the options' trials to this source, or continue it")
    parser.add_argument("--everywhere", action="store_true", help="use that source in other repositories too")
    parser.add_argument("--dry-run", action="store_true", help="list the tasks and any expected bill; call no model")
    launch_flags.add(parser, ["parent", "parent_thinking", "strategy"])
    options.add_catalogue(parser)
    parser.add_argument("--agent", metavar="NAME", help="for lines that name none (default: worker)")
    parser.add_argument(
        "--max-cost",
        type=float,
        metavar="USD",
        help=f"for the whole eval (default: the setting budget_cost, else {DEFAULT_MAX_COST:g})",
    )
    parser.add_argument("--max-turns", type=int, metavar="N", help="model calls for each trial")
    parser.add_argument("--max-time", type=options.seconds, metavar="TIME", help="time for each trial")
    parser.add_argument("--engine", choices=tuple(ENGINES), help="what runs the children (default: the setting)")


def run(args: argparse.Namespace) -> int:
    is_survey = args.options is not None or args.save is not None
    mistakes = {
        "Give exactly one of FILE, --sample and --from-git": [args.file, args.sample or None, args.from_git].count(None)
        != 2,
        "--from-git and --test COMMAND go together": (args.from_git is None) == bool((args.test or "").strip()),
        f"--from-git takes 1 to {MAX_TASKS:,}": args.from_git is not None and not 1 <= args.from_git <= MAX_TASKS,
        f"--trials takes 1 to {MAX_TRIALS}": args.trials is not None and not 1 <= args.trials <= MAX_TRIALS,
        "--trials needs --options": args.trials and not is_survey,
        "--everywhere needs --save NAME": args.everywhere and args.save is None,
        "--options names each trial's model, so --strategy has no say": args.strategy and is_survey,
    }
    for message in filter(mistakes.get, mistakes):
        raise Refused("usage", f"{message}. See `tierdown eval --help`.")
    request = EvalRequest(
        defaults={name: getattr(args, name) for name in ("agent", "strategy", "max_turns", "max_time")},
        **{
            name: getattr(args, name)
            for name in ("file", "parent", "parent_thinking", "catalogue", "engine", "max_cost")
        },
        from_git=args.from_git,
        test=args.test or "",
    )
    return asyncio.run(_run(Bench(request, print_note), args))


async def _run(bench: Bench, args: argparse.Namespace) -> int:
    with on_interrupt(bench.stop):
        if args.options is not None or args.save is not None:
            survey = Survey(
                bench, args.options or "auto", name=args.save, repeats=args.trials or 1, everywhere=args.everywhere
            )
            await survey.run(args.dry_run)
            if args.dry_run:
                return _print_tasks(bench, survey.runner, args.json)
            return _print_survey(bench, survey, args.json)
        if args.dry_run:
            runner = TrialRunner(bench, on_end=lambda *_: None)
            await runner.find_tasks()
            return _print_tasks(bench, runner, args.json)
        results = await PolicyComparison(bench, _tell_progress).run()
    if args.json:
        print_json(results.to_json())
    else:
        print_prose(_text(results))
    return 0 if results.stopped is None and len(results.compared) == results.tasks else 1


def _print_tasks(bench: Bench, runner: TrialRunner, as_json: bool) -> int:
    if runner.stopped:
        return 1
    for line, fields in bench.tasks.items():
        commit = fields.get("commit")
        if as_json:
            tests = runner.history and runner.history.tests_of(fields["commit"])
            print_json({"line": line, "task": fields["task"], "commit": commit, "tests": tests})
        else:
            print_prose("  ".join(filter(None, [str(line), commit and commit[:12], one_line(fields["task"], 100)])))
    return 0


def _print_survey(bench: Bench, survey: Survey, as_json: bool) -> int:
    counts = survey.counts
    spent = bench.budget.spent
    is_whole = not (survey.runner.stopped or counts["fault"] or counts["cut_off"] or counts["not_started"])
    sources = sources_of(survey.name or "these trials", survey.trials)
    shown = [(source, *tabulate(bench.router, source, bench.parent)) for source in sources]
    if as_json:
        rows = [row._asdict() | {"agent": source.agent or None} for source, rows, _ in shown for row in rows]
        bill = {"expected": survey.expected, "spent": spent}
        print_json({"source": survey.name, "trials": counts, "stopped": survey.runner.stopped, **bill, "options": rows})
        return 0 if is_whole else 1
    for source, its_rows, decision in shown:
        table = evidence.table_of(source, its_rows)
        print_prose(f"{table.title}\n{evidence.table_text(table)}\n\n{evidence.plan_text(its_rows, decision)}\n")
    ends = ", ".join(f"{number:,} {name.replace('_', ' ')}" for name, number in counts.items() if number)
    summary = [
        f"Trials: {ends or 'none'}. Spent {money(spent)}.",
        survey.runner.stopped and _STOPPED[survey.runner.stopped],
    ]
    if survey.name is None:
        summary.append("Nothing was saved; --save NAME keeps the trials.")
    elif is_whole and (plans := [decision for _, _, decision in shown if decision and decision.is_measured]):
        summary.append(f"Saved as {survey.name}.")
        if _would_change_a_plan(plans, bench):
            summary.append("To start on the plan above, run: tierdown config set strategy measured")
    elif is_whole:
        summary.append(f"Saved as {survey.name}, which is not yet enough to route by.")
    else:
        summary.append(f"Every trial that passed or failed is in {survey.name}. The same command runs the rest.")
    print_prose(" ".join(filter(None, summary)))
    return 0 if is_whole else 1


def _would_change_a_plan(measured: list[Decision], bench: Bench) -> bool:
    """Whether any of these plans differs from the one that its agent gets now that the trials are saved."""
    router = Router(catalogue=bench.request.catalogue)
    for decision in measured:
        with suppress(Refused):  # the source may have trials of an agent that is gone
            in_use = router.route(parent=bench.parent, agent=decision.agent, checked=True)
            if is_worth_a_switch(decision, in_use):
                return True
    return False


def _tell_progress(task: list[Trial]) -> None:
    outcomes = ", ".join(f"{_NAMES[trial.policy]}: {trial.outcome.replace('_', ' ')}" for trial in task)
    print_note(f"Task {task[0].line} ({one_line(task[0].run.task, 40)}) {outcomes}")


def _text(results: EvalResults) -> str:
    counts = results.counts
    left_out = ", ".join(f"{counts[name]} {words}" for name, words in _LEFT_OUT.items() if counts[name])
    without_cost = results.runs_without_cost
    unpriced = f", leaving out {counted(without_cost, 'run')} with no price" if without_cost else ""
    summary = [
        f"Compared {counts['compared']} of {counted(results.tasks, 'task')}.",
        left_out and f"Left out under every policy: {left_out}.",
        results.stopped and _STOPPED[results.stopped],
        results.spent is not None and f"Spent {money(results.spent)} in all{unpriced}.",
    ]
    parts = [" ".join(str(sentence) for sentence in summary if sentence)]
    if results.compared:
        head = ["policy", "passed", "pass rate", "climbs", "cost", "per passed task", "against parent"]
        parts.append(fitted([head, *map(_row, results.scores())], ("cost", "per passed task", "climbs")))
        parts.append("\n".join(_starts(results, policy) for policy in results.policies if policy != "climbing"))
        fewest = scores.FEWEST_FOR_BOOTSTRAP
        few = f", which needs {fewest} of them" if counts["compared"] < fewest else ""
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


def _starts(results: EvalResults, policy: str) -> str:
    firsts = (trial.run.attempts[0].decision for task in results.compared for trial in task if trial.policy == policy)
    routes = Counter(" then ".join(each.option for each in (first, first.finisher) if each) for first in firsts)
    listed = ", ".join(f"{route} ({counted(tasks, 'task')})" for route, tasks in routes.most_common())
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
