"""Which commands are the project's tests, for the files that a child has changed.

Each file belongs to the nearest `.tierdown/config.toml` that sets `verify`, and failing that to the user's setting. For
a file with no setting that may run, the tests are the last test command that the child ran itself. A package that
depends on a changed one is tested too.
"""

from pathlib import Path
from typing import NamedTuple

from tierdown.checking.case import Case, Site
from tierdown.checking.results import own_test_command
from tierdown.checking.running.files import Files
from tierdown.checking.running.runner import CheckCommand
from tierdown.config import trust
from tierdown.config.packages import dependents, packages_below
from tierdown.config.settings import PROJECT_FILE, verify_in
from tierdown.decide.verdicts.check_files import is_prose
from tierdown.workspace.store import Patch


class Suites(NamedTuple):
    commands: tuple[CheckCommand, ...] = ()
    cover_all: bool = False  # every changed file that is not prose has a trusted setting
    warnings: tuple[str, ...] = ()  # about settings that may not run


class _Setting(NamedTuple):
    command: CheckCommand | None = None
    is_off: bool = False
    warning: str | None = None


def find_suites(case: Case, changes: Patch, site: Site, files: Files) -> Suites:
    """With no changes, it finds the workspace's own. It reads files, and so it blocks."""
    if not case.checks.finds_tests:
        return Suites()
    finder = _Finder(case, changes, site, files)
    by_file = {path: finder.setting_for((files.root / path).parent) for path in changes}
    if not changes or case.unknown:
        by_file["."] = finder.setting_for(site.workspace)
    settings = dict.fromkeys(by_file.values())
    lacks_a_setting = any(not setting.command and not setting.is_off for setting in settings)
    code = [setting for path, setting in by_file.items() if path in changes and not is_prose(path)]
    settings |= dict.fromkeys(finder.of_dependents(code))
    commands = [setting.command for setting in settings if setting.command]
    if lacks_a_setting:
        own = own_test_command(case.ran, files.root)
        if own and not any(each.text == own.command and each.folder == files.root / own.folder for each in commands):
            commands.append(CheckCommand(own.command, files.root / own.folder, "childs"))
    return Suites(
        tuple(commands),
        cover_all=all(setting.command or is_prose(path) for path, setting in by_file.items()),
        warnings=tuple(setting.warning for setting in settings if setting.warning),
    )


class _Finder:
    def __init__(self, case: Case, changes: Patch, site: Site, files: Files) -> None:
        self._checks = case.checks
        self._changes = changes
        self._site = site
        self._files = files
        self._known: dict[Path, _Setting] = {}

    def setting_for(self, folder: Path) -> _Setting:
        if folder not in self._known:
            self._known[folder] = self._find(folder)
        return self._known[folder]

    def of_dependents(self, changed: list[_Setting]) -> list[_Setting]:
        """The settings of the workspace's other packages that a change to these can break."""
        workspace = self._site.workspace
        folders = {each.command.folder for each in changed if each.command}
        packages = {folder for folder in folders if workspace in folder.parents}
        if not packages:
            return []
        return [self.setting_for(folder) for folder in dependents(packages, [workspace, *packages_below(workspace)])]

    def _find(self, folder: Path) -> _Setting:
        if str(folder) == self._checks.tests_folder:
            return self._of_the_workspace()
        if own := self._set_in(folder):
            return own
        if folder != self._files.root:
            return self.setting_for(folder.parent)
        project = self._checks.tests_folder
        is_a_packages = project is not None and folder in Path(project).parents
        return _Setting() if is_a_packages else self._of_the_workspace()

    def _of_the_workspace(self) -> _Setting:
        checks = self._checks
        if not checks.tests:
            return _Setting(is_off=checks.tests is False, warning=checks.tests_warning)
        folder = Path(checks.tests_folder or self._site.workspace)
        if not folder.is_relative_to(self._files.root):  # a copy has nothing above its root
            folder = self._site.workspace
        return _Setting(CheckCommand(checks.tests, folder, "setting"))

    def _set_in(self, folder: Path) -> _Setting | None:
        file = folder / PROJECT_FILE
        text = self._text_before(file)
        value = None if text is None else verify_in(text, file)
        if value is None:
            return None
        if value is False:
            return _Setting(is_off=True)
        command = trust.FileCommand("verify", value, str(file))
        if trust.is_trusted(self._site.places, command):
            return _Setting(CheckCommand(value, folder, "setting"))
        if trust.is_declined(self._site.places, command):
            return _Setting()
        return _Setting(warning=trust.not_trusted(command))

    def _text_before(self, file: Path) -> str | None:
        """What the file held before the child's work, so that no child chooses its own check."""
        path = str(file.relative_to(self._files.root))
        if edit := self._changes.get(path):
            content = self._files.store.read([edit.old]).get(edit.old)
        else:
            content = file.read_bytes() if file.is_file() else None
        return None if content is None else content.decode("utf-8-sig", errors="replace")
