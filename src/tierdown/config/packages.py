"""The folders below a workspace that have settings of their own, such as a monorepo's packages."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tierdown.base.git import Git, GitFailed, nul_split
from tierdown.config.files import read_text
from tierdown.config.settings import PROJECT_FILE, verify_in
from tierdown.config.trust import FileCommand
from tierdown.errors import ConfigError

_SETTINGS_PATHS = (f"/{PROJECT_FILE}", "/.tierdown/")  # git names an ignored folder, and not its files


def packages_below(folder: Path) -> list[Path]:
    """Git finds them, so outside a repository there are none."""
    names = []
    with suppress(GitFailed):
        git = Git(str(folder), os.environ, variables={"GIT_LITERAL_PATHSPECS": "0"}, reads_files=False)
        tracked = git.output("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", f"*/{PROJECT_FILE}")
        ignored = git.output("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        names = nul_split(tracked + ignored)
    found = {folder / name.rpartition(".tierdown/")[0] for name in names if name.endswith(_SETTINGS_PATHS)}
    return sorted(package for package in found if (package / PROJECT_FILE).is_file())


def packages_tests(folder: Path) -> Iterator[FileCommand]:
    """The setting `verify` of each. A broken file is left to the judge, should a child change that package."""
    for package in packages_below(folder):
        file = package / PROJECT_FILE
        with suppress(ConfigError):
            if command := verify_in(read_text(file), file):
                yield FileCommand("verify", command, str(file))
