"""`tierdown batch`: many tasks under one budget, from a file or fanned out over items."""

import argparse
import asyncio
import os
from pathlib import Path

from tierdown.api.batches import fan_out
from tierdown.api.batches.batch import Batch, opened
from tierdown.api.batches.plan import RUNTIME_FLAGS, BatchPlan
from tierdown.api.runs import Runs
from tierdown.base.terminal import print_warnings
from tierdown.cli import launch_flags, options
from tierdown.cli.runs import batch_plan
from tierdown.cli.runs.batch_live import live_table
from tierdown.cli.runs.batch_text import JsonLines, Text
from tierdown.cli.runs.foreground import on_interrupt
from tierdown.config import task_files
from tierdown.errors import Refused
from tierdown.ledger import batches

EXAMPLE = """\
echo '{"task": "Where are the retries?", "agent": "explore"}' > tasks.jsonl
tierdown batch tasks.jsonl --parent anthropic/claude-opus-5-5 --budget-cost 2
tierdown batch --each '*.py' --task 'Add type hints to {}' \\
    --verify 'mypy {}' --dry-run"""
_WHOLE = "the whole batch"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE [flags]\n       %(prog)s --each GLOB --task TEXT [flags]"
    parser.add_argument(
        "file", nargs="?", metavar="FILE", help="a JSON object a line; the flags are defaults; - is standard input"
    )
    whole = launch_flags.add_grouped(parser, [_WHOLE])[_WHOLE]
    whole.add_argument(
        "--each", nargs="+", action="extend", metavar="GLOB", help="a task for each file; - for each line of input"
    )
    whole.add_argument("--task", metavar="TEXT", help="with --each, the task. Here and in --verify, {} is the item")
    whole.add_argument("--dry-run", action="store_true", help="show the steps and the expected bill; call no model")
    whole.add_argument("--resume", metavar="ID", help="run the steps of this batch that did not complete")
    whole.add_argument("--concurrency", type=int, metavar="N", help="children at once (default: the setting)")
    whole.add_argument("--budget-cost", type=float, metavar="USD", help="US dollars for the whole batch")
    whole.add_argument("--budget-tokens", type=int, metavar="N", help="tokens for the whole batch")
    whole.add_argument("--budget-launches", type=int, metavar="N", help="launches for the whole batch")


def run(args: argparse.Namespace) -> int:
    batch_id = None
    plan = BatchPlan(os.getcwd())
    if args.resume:
        with Runs() as runs:
            batch_id = batches.full_id(runs.ledger, args.resume)
            plan = BatchPlan.from_json(batches.plan_of(runs.ledger, batch_id))
    given = launch_flags.given(args, (*launch_flags.LAUNCH, *RUNTIME_FLAGS))
    plan = _with_tasks(plan, args)._replace(flags={**plan.flags, **given})
    return asyncio.run(_open(plan, batch_id, args))


def _with_tasks(plan: BatchPlan, args: argparse.Namespace) -> BatchPlan:
    if args.each or args.task is not None:
        return _fanned_out(plan, args)
    if args.file == "-":
        tasks = task_files.parse_tasks(options.text_argument("-", task_files.MAX_BYTES), "standard input")
        return plan._replace(source="standard input", tasks=tasks, template=None)
    if args.file:
        return plan._replace(source=args.file, tasks=task_files.read_tasks(args.file), template=None)
    if not args.resume:
        raise Refused("usage", "Give a FILE of tasks, --each GLOB or --resume ID. See `tierdown batch --help`.")
    return plan


def _fanned_out(plan: BatchPlan, args: argparse.Namespace) -> BatchPlan:
    """A resumed fan-out keeps its items, and `--each` adds to them."""
    if args.file or (plan.tasks and plan.template is None):
        raise Refused("usage", "A batch has a FILE of tasks, or --each and --task, and not both.")
    items = [fields["item"] for fields in plan.tasks.values()]
    if args.each == ["-"]:
        text = options.text_argument("-", task_files.MAX_BYTES)
        if len(text) > task_files.MAX_BYTES:
            raise Refused("too_large", "Standard input is over the limit of 64 MB. Split it.")
        items += fan_out.lines(text)
    elif args.each:
        items += fan_out.files(args.each, Path(plan.folder))
    template = plan.template if args.task is None else args.task
    if not items or template is None:
        raise Refused("usage", "--each and --task go together: --each 'src/*.ts' --task 'Migrate {}'.")
    return plan._replace(source="--each", tasks=fan_out.tasks_for(items), template=template)


async def _open(plan: BatchPlan, batch_id: str | None, args: argparse.Namespace) -> int:
    async with opened(plan, batch_id, options.host_rules) as batch:
        print_warnings(batch.runtime.warnings)
        await batch.prepare()
        if args.dry_run:
            batch_plan.show(batch, as_json=args.json)
            return 0
        await batch.claim()
        return await _follow(batch, JsonLines(batch) if args.json else Text(batch))


async def _follow(batch: Batch, output: JsonLines | Text) -> int:
    output.begin()
    with on_interrupt(batch.stop):
        async with live_table(batch) as table_aside:
            async for step in batch.outcomes():
                with table_aside():
                    output.step_ended(step)
        await batch.check_the_whole()
    output.end()
    return 0 if batch.has_passed else 1
