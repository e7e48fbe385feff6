"""Rewrites the generated parts of docs/ from the code. With --check it only names the pages that are out of date."""

import argparse
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from tierdown.api.routing import Router
from tierdown.cli.route import cell
from tierdown.cli.table import COMMANDS, build_parser
from tierdown.config.settings import shipped_ladders
from tierdown.decide.decision import Decision
from tierdown.ledger.lifecycle import TRANSITIONS

DOCS = Path(__file__).resolve().parent.parent / "docs"
PROVIDERS = ("anthropic", "openai", "google", "deepseek", "minimax", "qwen-token-plan", "xiaomi", "zai")


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])


def ladders() -> str:
    rows = [
        (
            ladder.family,
            f"`{ladder.naming}`",
            ", ".join(f"{' or '.join(t or 'unnamed' for t in rung.tiers)} ({rung.size})" for rung in ladder.rungs),
        )
        for ladder in shipped_ladders().values()
    ]
    return table(("Family", "Naming", "Rungs, top first"), rows)


def lifecycle() -> str:
    return table(("From", "To"), [(f"`{old}`", ", ".join(f"`{s}`" for s in new)) for old, new in TRANSITIONS.items()])


def commands() -> str:
    sections = []
    for name in COMMANDS:
        (subparsers,) = (a for a in build_parser([name])._actions if isinstance(a, argparse._SubParsersAction))
        command = subparsers.choices[name]
        arguments = [
            (f"`{' '.join([*action.option_strings[-1:], placeholder(action)]).strip()}`", action.help or "")
            for action in command._actions
            if action.dest not in ("help", "json") and action.help != argparse.SUPPRESS
        ]
        listed = f"{table(('Argument', 'Meaning'), arguments)}\n\n" if arguments else ""
        example = "\n".join(line[2:] for line in str(command.epilog).splitlines()[1:])
        sections.append(f"### {name}\n\n{command.description}\n\n{listed}```text\n{example}\n```")
    return "\n\n".join(sections)


def placeholder(action: argparse.Action) -> str:
    if action.nargs == 0:
        return ""
    return "\\|".join(action.choices) if action.choices else str(action.metavar or action.dest.upper())


def matrix() -> str:
    def by_parent(router: Router) -> dict[str, dict[str, Decision]]:
        return {
            row[0].parent.model: {each.agent: each for each in row} for row in router.matrix("high") if row[0].parent
        }

    own, crossing = by_parent(Router()), by_parent(Router(settings={"cross_versions": True}))
    counts = [sum(row["worker"].model_reason == "stepped_down" for row in rows.values()) for rows in (own, crossing)]
    sections = [
        f"Of the catalogue's {len(own):,} models, a worker's model steps down under {counts[0]}, and under {counts[1]} "
        "with `cross_versions`.\nMost others are small already or on no ladder; their reasoning can still step down."
    ]
    agents = ("worker", "debug", "explore", "reviewer")
    for provider in PROVIDERS:
        rows = {ref: row for ref, row in own.items() if ref.startswith(f"{provider}/")}
        stuck = [ref for ref, row in rows.items() if all(saves_nothing(each) for each in row.values())]
        cells = [
            (short(ref), *(cell(row[agent]) for agent in agents), other_version(row["worker"], crossing[ref]["worker"]))
            for ref, row in rows.items()
            if ref not in stuck
        ]
        heading = ("Parent", "worker", "debug", "explore, researcher", "reviewer", "worker with `cross_versions`")
        none = (
            f"\n\nNo step is possible, in model or reasoning, under: {', '.join(map(short, stuck))}." if stuck else ""
        )
        sections.append(f"## {provider}\n\n{table(heading, cells)}{none}")
    return "\n\n".join(sections)


def saves_nothing(decision: Decision) -> bool:
    nominal = any(reason.kind in ("level_not_sent", "step_not_sent") for reason in decision.reasons)
    return decision.model_reason != "stepped_down" and (decision.thinking_reason != "stepped_down" or nominal)


def other_version(own: Decision, crossing: Decision) -> str:
    return "" if own.model == crossing.model else cell(crossing)


def short(ref: str) -> str:
    return ref.partition("/")[2]


def main() -> int:
    writers = {writer.__name__: writer for writer in (ladders, lifecycle, commands, matrix)}
    block = re.compile(rf"(<!-- generated: ({'|'.join(writers)}) -->\n).*?(<!-- end -->)", re.DOTALL)
    stale = []
    with tempfile.TemporaryDirectory() as nowhere:  # so that nobody's own settings get into the docs
        os.environ.update(HOME=nowhere, TIERDOWN_HOME=nowhere, PI_CODING_AGENT_DIR=nowhere)
        os.chdir(nowhere)
        for page in sorted(DOCS.rglob("*.md")):
            old = page.read_text()
            new = block.sub(lambda found: f"{found[1]}{writers[found[2]]()}\n{found[3]}", old)
            if new != old and "--check" in sys.argv:
                stale.append(page.name)
            elif new != old:
                page.write_text(new)
    if stale:
        print(f"Out of date: {', '.join(stale)}. Run `make docs`.")
    return bool(stale)


if __name__ == "__main__":
    sys.exit(main())
