"""`tierdown show`: one run, with its transcript and the files that it changed."""

import argparse
import textwrap

from tierdown.api.runs import Runs
from tierdown.cli import options
from tierdown.cli.outcome import remarks
from tierdown.terminal import print_json, print_result

EXAMPLE = "tierdown show 3f9a"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_run_id(parser)


def run(args: argparse.Namespace) -> int:
    with Runs() as runs:
        shown = runs.get(args.id)
        transcript = runs.transcript(shown.id)
    if args.json:
        print_json({**shown.to_json(), "transcript": [entry._asdict() for entry in transcript]})
        return 0
    if not transcript:
        print_result(f"[task]\n{textwrap.indent(shown.task, '    ')}\n")
    for entry in transcript:
        attempt = f"attempt {entry.attempt}: " if len(shown.attempts) > 1 else ""
        heading = " ".join(filter(None, [entry.role.replace("_", " "), entry.name]))
        print_result(f"[{attempt}{heading}]\n{textwrap.indent(entry.text, '    ')}\n")
    if shown.text and shown.status != "completed":
        print_result(f"[the work so far]\n{textwrap.indent(shown.text, '    ')}\n")
    print_result("\n".join([f"Workspace: {shown.workspace}", *remarks(shown)]))
    return 0
