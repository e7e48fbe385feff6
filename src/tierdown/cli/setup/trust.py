"""`tierdown trust`: lets the commands that files name run in this project."""

import argparse
import os

from tierdown.base.terminal import print_json, print_note, print_prose
from tierdown.cli.setup.asking import agrees
from tierdown.config import trust
from tierdown.config.agents.lookup import list_agents
from tierdown.config.packages import packages_below
from tierdown.config.places import Places, locate
from tierdown.config.settings import PROJECT_FILE, load_settings
from tierdown.errors import Refused
from tierdown.workspace.lock import INSIDE_VARIABLE

EXAMPLE = """\
tierdown trust
tierdown trust --no"""


def configure(parser: argparse.ArgumentParser) -> None:
    answer = parser.add_mutually_exclusive_group()
    answer.add_argument("--yes", action="store_true", help="do not ask, as in a script")
    answer.add_argument("--no", action="store_true", help="go without these commands, and do not ask again")
    answer.add_argument("--revoke", action="store_true", help="trust no command here any more")


def run(args: argparse.Namespace) -> int:
    if os.environ.get(INSIDE_VARIABLE):
        raise Refused("not_allowed", "A child cannot trust a project. The user runs `tierdown trust` in their shell.")
    places = locate()
    settings = load_settings(places)
    project = trust.project_of(places)
    commands: list[trust.FileCommand] = []
    if not args.revoke:
        commands += trust.settings_commands(settings)
        commands += _packages_commands(places)
        commands += (command for agent in list_agents(places, settings) for command in agent.commands)
    commands = list(dict.fromkeys(commands))
    for command in commands:
        # Quoted, so that no line break or run of spaces can hide a part of it.
        print_note(f"{command.purpose}, from {command.source}:\n    {command.text!r}")
    if commands and not (args.yes or args.no) and not agrees(f"They can run any code in {project}. Trust them?"):
        print_note("Nothing was changed.")
        return 1
    trust.remember(places, commands, declined=args.no)
    if args.json:
        listed = [command._asdict() for command in commands]
        trusted, declined = ([], listed) if args.no else (listed, [])
        print_json({"project": str(project), "commands": trusted, "declined": declined})
    elif commands and args.no:
        print_prose(f"Children work in {project} without these commands. `tierdown trust` allows them.")
    elif commands:
        print_prose(f"These commands may now run in {project}. If one changes, run `tierdown trust` again.")
    else:
        hint = "" if args.revoke else " To set the project's tests first: tierdown init"
        print_prose(f"No command is trusted in {project}.{hint}")
    return 0


def _packages_commands(places: Places) -> list[trust.FileCommand]:
    """Those that apply in the other folders of the repository, such as a monorepo's packages."""
    top = places.projects[-1] if places.projects else places.workspace
    commands: list[trust.FileCommand] = []
    for folder in (top, *packages_below(top)):
        if (folder / PROJECT_FILE).is_file():
            commands += trust.settings_commands(load_settings(locate(folder)))
    return commands
