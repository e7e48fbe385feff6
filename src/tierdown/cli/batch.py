"""`tierdown batch`: many children through the one queue."""

import argparse
import asyncio
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tierdown.api.jobs import Prepared
from tierdown.api.runtime import Runtime
from tierdown.cli import options
from tierdown.cli.foreground import on_interrupt
from tierdown.config import task_files
from tierdown.ledger.cost import dollars
from tierdown.terminal import print_note, print_result, print_warnings

EXAMPLE = """\
echo '{"task": "Where are retries configured?", "agent": "explore"}' > tasks.jsonl
tierdown batch tasks.jsonl --parent anthropic/claude-opus-5-5 --budget-cost 2"""
_SETTINGS = ("concurrency", "budget_launches", "budget_tokens", "budget_cost")
_Costs = tuple[float | None, float | None, float | None]  # a run's cost, its measured saving, and that at equal tokens


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a JSON object a line; the flags are defaults; - is standard input"
    )
    options.add_launching(parser)
    parser.add_argument("--concurrency", type=int, metavar="N", help="children at once (default: the setting)")
    parser.add_argument("--budget-launches", type=int, metavar="N", help="launches for the whole batch")
    parser.add_argument("--budget-tokens", type=int, metavar="N", help="tokens for the whole batch")
    parser.add_argument("--budget-cost", type=float, metavar="USD", help="US dollars for the whole batch")


def run(args: argparse.Namespace) -> int:
    if args.file == "-":
        tasks = task_files.parse_tasks(options.text_argument("-", task_files.MAX_BYTES), "standard input")
    else:
        tasks = task_files.read_tasks(args.file)
    return asyncio.run(_run(args, tasks))


async def _run(args: argparse.Namespace, tasks: Mapping[int, dict[str, Any]]) -> int:
    settings = {name: getattr(args, name) for name in _SETTINGS}
    async with Runtime(catalogue=args.catalogue, engine=args.engine, settings=settings) as runtime:
        print_warnings(runtime.warnings)
        prepared = [await _prepare(runtime, args, number=number, fields=fields) for number, fields in tasks.items()]
        children = [await runtime.start_when_free(each) for each in prepared]
        statuses: Counter[str] = Counter()
        costs: list[_Costs] = []
        with on_interrupt(runtime.cancel_all), _progress_bar(len(children)) as advance:
            for ending in asyncio.as_completed([child.wait() for child in children]):
                ended = await ending
                statuses[ended.status] += 1
                costs.append((ended.cost, ended.saving_measured, ended.saving))
                advance(json.dumps(ended.to_json()) if args.json else f"Line {ended.line}. {ended.summary()}\n")
    if not args.json:
        print_note(_totals(statuses, costs))
    return 0 if statuses["completed"] == len(children) else 1


async def _prepare(runtime: Runtime, args: argparse.Namespace, *, number: int, fields: dict[str, Any]) -> Prepared:
    with task_files.on_line("standard input" if args.file == "-" else args.file, number):
        parent = runtime.parent(fields.pop("parent", args.parent), fields.pop("parent_thinking", args.parent_thinking))
        prepared = await runtime.prepare(fields.pop("task"), parent=parent, **options.launch_options(args) | fields)
    await asyncio.sleep(0)  # `prepare` may never yield, and a Ctrl-C must be seen before any line is launched
    return prepared.on_line(number)


@contextmanager
def _progress_bar(total: int) -> Iterator[Callable[[str], None]]:
    """Yields a function that prints a result with the bar out of its way, and counts one run."""
    if not sys.stderr.isatty():
        yield print_result
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    parts = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*parts, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)

        def advance(result: str) -> None:
            bar.stop()
            print_result(result)
            bar.advance(task)
            bar.start()

        yield advance


def _totals(statuses: Counter[str], costs: Sequence[_Costs]) -> str:
    line = ", ".join(f"{count} {status}" for status, count in statuses.most_common()) + "."
    sums = (("Cost", "price"), ("Saving as measured", "evidence"), ("Saving at equal tokens", "price"))
    for (what, needs), column in zip(sums, zip(*costs, strict=True), strict=True):
        known = [amount for amount in column if amount is not None]
        left_out = f", leaving out {len(column) - len(known)} with no {needs}" if len(known) < len(column) else ""
        if known or needs == "price":
            line += f" {what}: {dollars(sum(known))}{left_out}." if known else f" {what}: no price is known."
    return line
