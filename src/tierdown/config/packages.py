"""The folders below a workspace that have settings of their own, such as a monorepo's packages."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tierdown.base.git import Git, GitFailed, nul_split
from tierdown.config.files import read_text
from tierdown.config.settings import PROJECT_FILE, verify_in
from tierdown.config.trust import FileCommand
from tierdown.errors import ConfigError

_SETTINGS_PATHS = (f"/{PROJECT_FILE}", "/.tierdown/")  # git names an ignored folder, and not its files
# By manifest, the pattern for a package's own name, and that for its need of the package called NAME.
_MANIFESTS = {
    "package.json": (r'"name"\s*:\s*"([^"]+)"', r'"NAME"\s*:\s*"'),
    "pyproject.toml": (r"""^name\s*=\s*["']([^"']+)""", r"""["']NAME[\s"'\[<>=~!;@]|^NAME\s*="""),
    "go.mod": (r'^module\s+"?([^\s"]+)', r"(?<!\S)NAME\s+v\d"),
    "Cargo.toml": (r'^name\s*=\s*"([^"]+)"', r"^NAME(?:\.\w+)?\s*=|dependencies\.NAME\]"),
}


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


def dependents(changed: Collection[Path], packages: Iterable[Path]) -> list[Path]:
    """Those of `packages` whose manifests ask for a `changed` one, directly or through each other."""
    others = {package: _manifests_of(package) for package in packages if package not in changed}
    waiting = [_manifests_of(package) for package in changed]
    found = []
    while waiting:
        for file_name, pattern in _patterns_for_a_need(waiting.pop()):
            for package, manifests in list(others.items()):
                if pattern.search(manifests.get(file_name, "")):
                    found.append(package)
                    waiting.append(others.pop(package))
    return sorted(found)


def _manifests_of(package: Path) -> dict[str, str]:
    texts = {}
    for file_name in _MANIFESTS:
        with suppress(ConfigError):  # it has none of that kind
            texts[file_name] = read_text(package / file_name)
    return texts


def _patterns_for_a_need(manifests: dict[str, str]) -> Iterator[tuple[str, re.Pattern[str]]]:
    """How a manifest of each kind asks for the package that has these."""
    for file_name, text in manifests.items():
        own_name, need = _MANIFESTS[file_name]
        if named := re.search(own_name, text, re.MULTILINE):
            name = "[-_]".join(map(re.escape, re.split("[-_]", named[1])))
            yield file_name, re.compile(need.replace("NAME", name), re.MULTILINE | re.IGNORECASE)
