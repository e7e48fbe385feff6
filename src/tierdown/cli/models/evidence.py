"""`tierdown evidence`: the measured results that routing goes by."""

import argparse
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

from tierdown.analysis.models import replay
from tierdown.analysis.models.options import Row, tabulate
from tierdown.api.routing import Router
from tierdown.base.terminal import columns, counted, fitted, one_line, print_json, print_prose, print_warnings
from tierdown.base.types import Json
from tierdown.cli import launch_flags, options, pages
from tierdown.cli.figures import money, percent
from tierdown.cli.spend.report_text import Table
from tierdown.config.evidence import store
from tierdown.config.evidence.sheets import CsvSheet
from tierdown.config.evidence.summaries import summaries_in
from tierdown.config.evidence.trials import holds_totals, read_trials, trials_in
from tierdown.decide.decision import Decision
from tierdown.decide.models.evidence import LEAST_TASKS, Source
from tierdown.errors import Refused

EXAMPLE = """\
tierdown evidence
tierdown evidence deepswe-1.1 --html chart.html \\
    --parent openai/gpt-5.6-sol --parent-thinking high
tierdown evidence add trials.csv --name my-tasks
tierdown evidence replay trials.csv \\
    --parent openai/gpt-5.6-sol --parent-thinking high
tierdown evidence remove my-tasks"""

_Result = TypeVar("_Result")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [NAME | add FILE | remove NAME | replay FILE] [options]"
    # Unlike nargs="?", this lets a flag stand between the two words.
    parser.add_argument("action", metavar="NAME", help="a source, or add, remove or replay").required = False
    parser.add_argument(
        "target", metavar="FILE", help="a CSV file of results, or the source to remove"
    ).required = False
    parser.add_argument("--name", metavar="NAME", help="for rows with no `source` (default: the file's name)")
    launch_flags.add(parser, ["parent", "parent_thinking"])
    options.add_catalogue(parser)
    parser.add_argument("--agent", metavar="NAME", help="the agent to plan for (default: the source's, else worker)")
    parser.add_argument(
        "--false-accepts",
        type=_share,
        metavar="RATE",
        help="for replay, the share of wrong answers that the check accepts, as 0.85 or 85%% (default: 65%%)",
    )
    parser.add_argument("--html", metavar="FILE", help="with NAME, write a chart of pass rate against cost")


def _share(text: str) -> float:
    try:
        share = float(text.strip().removesuffix("%"))
    except ValueError:
        share = math.nan
    if text.strip().endswith("%"):
        share /= 100
    if not 0 <= share <= 1:
        raise argparse.ArgumentTypeError("must be a share from 0 to 1, such as 0.85, or a percentage, such as 85%")
    return share


def run(args: argparse.Namespace) -> int:
    router = Router(catalogue=args.catalogue)
    action = _ACTIONS.get((args.action or "").lower())
    if bool(action) != (args.target is not None) or (args.html is not None and (action or not args.action)):
        forms = "NAME [--html FILE], add FILE, remove NAME or replay FILE"
        raise Refused("usage", f"Give nothing, or one of {forms}. See `tierdown evidence --help`.")
    if args.false_accepts is not None and action is not _replay:
        raise Refused("usage", "--false-accepts is for `tierdown evidence replay FILE`.")
    (action or (_show if args.action else _list))(router, args)
    return 0


def _about(source: Source) -> Json:
    fields = {name: value for name, value in source._asdict().items() if name != "measures"}
    trials = sum(measure.totals().trials for measure in source.measures)
    scope = {"agent": source.agent or None, "repository": unquote(source.repository) or None}
    return fields | scope | {"tasks": source.tasks, "trials": trials}


def _origin(source: Source) -> str:
    if source.shipped:
        return f"shipped, {source.date}"
    return "your own, for this repository" if source.repository else "your own"


def _list(router: Router, args: argparse.Namespace) -> None:
    loaded = store.load(router.places)
    print_warnings(loaded.faults)
    if args.json:
        for source in loaded.here:
            print_json(_about(source) | {"options": len(source.measures)})
        return
    rows = [["source", "tasks", "options", "from", "for"]]
    for source in loaded.here:
        tasks = f"{source.tasks:,}" if source.tasks_are_counted else "not given"
        agents = one_line(source.agent, 40) or "workers"
        rows.append([source.name, tasks, str(len(source.measures)), _origin(source), agents])
    lines = [columns(rows), ""]
    lines += dict.fromkeys(map(_not_here, loaded.elsewhere))
    print_prose("\n".join([*lines, "Name one to see its options. `tierdown eval --options` measures your own."]))


def _not_here(source: Source) -> str:
    return f"{source.name} has trials that are used only in {one_line(unquote(source.repository), 200)}."


def _show(router: Router, args: argparse.Namespace) -> None:
    print_warnings(router.evidence.faults)
    named = [source for source in router.evidence.sources if source.name.lower() == store.source_name(args.action)]
    if not named:
        for source in store.load(router.places).elsewhere:
            if source.name == store.source_name(args.action):
                raise Refused("unknown_source", f"{_not_here(source)} Run this there.")
        raise store.unknown_source(args.action, router.evidence.sources)
    parent = router.parent(args.parent, args.parent_thinking)
    shown = []
    for source in (each for each in named if each.shipped == named[0].shipped):  # one for each agent
        rows, decision = tabulate(router, source, parent, args.agent)
        table = table_of(source, rows)
        plan = plan_text(rows, decision)
        shown.append(
            (table, rows, [plan, "Costs are at today's list prices, where those of the time are known.", source.credit])
        )
        if args.json:
            print_json(
                _about(source)
                | {"options": [row._asdict() for row in rows], "decision": decision and decision.to_json()}
            )
        elif args.html is None:
            print_prose("\n\n".join([table.title, table_text(table), "\n".join(shown[-1][2])]))
    if args.html is not None:
        from tierdown.cli.models.evidence_chart import draw

        sections = [(table, draw(rows), notes) for table, rows, notes in shown]
        pages.write(args.html, "evidence.html.jinja", name=named[0].name, sections=sections)


def table_of(source: Source, rows: list[Row]) -> Table:
    tasks = counted(source.tasks, "task") + ("" if source.tasks_are_counted else " (assumed)")
    title = f"{source.title or source.name}: {tasks}{source.agent and ' for '}{source.agent}"
    head = ["model", "level", "tasks", "trials", "pass rate", "cost a task", "per passed task", ""]
    return Table(title, head, [*map(_cells, rows)], figures=range(2, 7))


def table_text(table: Table) -> str:
    """Each row's marks go on a line below it, since together they are too wide for a terminal."""
    rows = [table.head, *table.rows]
    lines = []
    for line, row in zip(fitted([row[:-1] for row in rows], ("trials", "tasks")).split("\n"), rows, strict=True):
        lines.append(line)
        if marks := row[-1]:
            lines.append(f"  ^ {marks}")
    return "\n".join(lines)


def plan_text(rows: list[Row], decision: Decision | None) -> str:
    """What `measured` would do by this source alone."""
    if decision is None:
        return "Give --parent to see its plan."
    if not any(row.is_parent for row in rows):
        return "This source has no results for the parent's model and level, so it gives no plan."
    return f"With a check: {decision.note}"


def _cells(row: Row) -> list[str]:
    marks = {
        "the parent": row.is_parent,
        f"attempt {' and '.join(map(str, row.attempts))}": row.attempts,
        "start with no check": row.starts_unchecked,
        "not in the catalogue": not row.in_catalogue,
    }
    figures = [f"{row.tasks:,}", f"{row.trials:,}", percent(row.pass_rate), money(row.cost)]
    per_pass = "-" if row.cost_per_pass is None else money(row.cost_per_pass)
    return [one_line(row.model, 60), row.thinking or "-", *figures, per_pass, "; ".join(filter(marks.get, marks))]


def _by_name(read: Mapping[str, list[_Result]], args: argparse.Namespace) -> dict[str, list[_Result]]:
    """A file's rows by the name of their source: their own `source`, else --name, else the file's name."""
    found: dict[str, list[_Result]] = {}
    for name, results in read.items():
        found.setdefault(store.source_name(name or args.name or Path(args.target).stem), []).extend(results)
    return found


def _add(router: Router, args: argparse.Namespace) -> None:
    sheet = CsvSheet(args.target)
    read = []

    def tell(name: str, added: int, given: int, noun: str) -> None:
        known = f" It already had the other {given - added:,}." if added < given else ""
        _say(args, {"name": name, "added": added}, f"Added {counted(added, noun)} to {name}.{known}")
        read.append(name)

    if holds_totals(sheet):
        for name, summaries in _by_name(summaries_in(sheet), args).items():
            tell(name, store.add_totals(router.places, name, summaries), len(summaries), "total")
    else:
        for name, trials in _by_name(trials_in(sheet), args).items():
            tell(name, store.add(router.places, name, trials), len(trials), "trial")
    for source in (each for each in router.evidence.sources if each.name in read and not each.shipped):
        if absent := dict.fromkeys(row.model for row in tabulate(router, source)[0] if not row.in_catalogue):
            print_warnings([f"{source.name}: the catalogue has no {one_line(', '.join(absent), 300)}."])
        if not any(map(source.has_rival, source.measures)):
            print_warnings([f"{source.name} is not used until two options have {LEAST_TASKS} tasks in common."])


def _remove(router: Router, args: argparse.Namespace) -> None:
    store.remove(router.places, args.target)
    _say(args, {"removed": store.source_name(args.target)}, f"Removed {store.source_name(args.target)}.")


def _replay(router: Router, args: argparse.Namespace) -> None:
    if (parent := router.parent(args.parent, args.parent_thinking)) is None:
        raise Refused("no_parent", "A replay compares each strategy with a parent. Pass --parent provider/modelId.")
    trials = _by_name(read_trials(args.target), args)
    rate = replay.FALSE_ACCEPTS if args.false_accepts is None else args.false_accepts
    for found in replay.replay(router, trials, parent, router.definition(args.agent), rate):
        head = ["strategy", "check", "cost per pass", "passes", "parent's", "worst tenth", "usual plan"]
        text = (
            f"A replay of {found.source}, {counted(found.tasks, 'task')}. No model was called.\n\n"
            f"{fitted([head, *map(_score_cells, found.scores)], ('usual plan',))}\n\n"
            f"Plans are made on half the tasks and scored on the other half, {2 * replay.SHUFFLES} times. The check "
            f"accepts {rate:.0%} of wrong answers (--false-accepts).\nEach attempt is a fresh trial. The default is "
            "that of a launch which no parent agent attends.\nCost per pass is over the parent's. Worst tenth is the "
            "change in pass rate, in points, that one half in ten fell to."
        )
        _say(args, found.to_json(), text)


def _score_cells(score: replay.ReplayScore) -> list[str]:
    figures = ["no trials", "-", "-", "-"]
    if score.pass_rate is not None:
        ratio = "-" if score.cost_ratio is None else f"{score.cost_ratio:.2f}"
        figures = [
            ratio,
            f"{score.pass_rate:.1%}",
            f"{score.parent_pass_rate:.1%}",
            f"{(score.worst_tenth or 0) * 100:+.0f}",
        ]
    plan = ", ".join(f"{ref.partition('/')[2]} {level or ''}".strip() for ref, level in score.usual_plan)
    return [score.strategy, "yes" if score.checked else "no", *figures, plan]


def _say(args: argparse.Namespace, fields: Json, text: str) -> None:
    print_json(fields) if args.json else print_prose(text)


_ACTIONS = {"add": _add, "remove": _remove, "replay": _replay}
