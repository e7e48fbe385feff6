"""Asks a folder's own git what it ignores and what it tracks. That git is only read."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tierdown.base.git import Git, GitFailed, nul_joined, nul_split
from tierdown.base.path_rules import escaped
from tierdown.workspace.folder import remade
from tierdown.workspace.folder.disk import folders_above


def submodules(root: Path, prefix: str = "") -> list[str]:
    """The submodules that are checked out, at any depth."""
    found = []
    if (root / prefix / ".gitmodules").is_file():
        git = Git(str(root / prefix), os.environ, reads_files=False)
        with suppress(GitFailed):
            for line in nul_split(git.output("config", "-z", "-f", ".gitmodules", "--get-regexp", r"\.path$")):
                folder = root / prefix / line.partition("\n")[2]
                is_inside = os.path.realpath(folder) == str(folder) and root / prefix in folder.parents
                if is_inside and os.path.lexists(folder / ".git"):
                    name = str(folder.relative_to(root))
                    found += [name, *submodules(root, name)]
    return found


class Ignoring:
    """The rules of `root`. Where it has no usable repository, the empty one at `spare` reads its `.gitignore` files."""

    def __init__(self, root: Path, spare: Path, check: Callable[[], None]) -> None:
        self._root = root
        self._spare = spare
        self._check = check

    @cached_property
    def tracked(self) -> frozenset[str]:
        """The tracked files among those that a rule, or a name in the table of remade folders, would leave out."""
        if not os.path.lexists(self._root / ".git"):
            return frozenset()
        paths = self._listed("", "--ignored", "--exclude-standard", *(f"--exclude={each}/" for each in remade.NAMES))
        for folder in submodules(self._root):  # the rules of the repository around it may name any of its files
            paths += self._listed(f"{folder}/")
        return frozenset(paths)

    @cached_property
    def folders_with_tracked_files(self) -> set[str]:
        return folders_above(self.tracked)

    def without_tracked(self, matched: set[str]) -> set[str]:
        """Those of the `matched` files that are ignored."""
        return matched - self.tracked if matched else set()

    def matched(self, paths: Collection[str]) -> set[str]:
        """Those of these files and folders that a rule names, tracked or not."""
        if not paths:
            return set()
        asked = nul_joined(f"./{path}" for path in paths)  # so that a leading colon means nothing
        variables = {"GIT_LITERAL_PATHSPECS": "0"}
        found = self._run("", ("check-ignore", "--no-index", "-z", "--stdin"), variables, stdin=asked)
        return {path.removeprefix("./") for path in found}

    def matched_in(self, index: Path, private: Collection[str]) -> set[str]:
        """The files in `index` that a rule names, or that are private or in a folder with a tool's name."""
        patterns = [*(f"{name}/" for name in remade.NAMES_OF_TOOLS), *(f"/{escaped(path)}" for path in private)]
        options = ("--ignored", "--exclude-standard", *(f"--exclude={each}" for each in patterns))
        return set(self._run("", ("ls-files", "-z", "--cached", *options), {"GIT_INDEX_FILE": str(index)}))

    def _listed(self, folder: str, *options: str) -> list[str]:
        return [folder + name for name in self._run(folder, ("ls-files", "-z", "--cached", *options), {})]

    def _run(self, folder: str, command: tuple[str, ...], more: dict[str, str], stdin: bytes = b"") -> list[str]:
        where = str(self._root / folder)
        variables = {"GIT_WORK_TREE": where, "GIT_CEILING_DIRECTORIES": os.path.dirname(where), **more}
        git = Git(where, os.environ, variables=variables, check=self._check, reads_files=False)
        if os.path.lexists(f"{where}/.git"):
            with suppress(GitFailed):  # a broken repository, or another user's, counts as a plain folder
                return nul_split(git.output(*command, stdin=stdin, ok=(0, 1)))
        as_a_folder = git.within(where, {"GIT_DIR": str(self._spare)})
        return nul_split(as_a_folder.output(*command, stdin=stdin, ok=(0, 1)))
