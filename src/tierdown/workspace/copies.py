"""Copies a project so that work in the copy stays in the copy: links, git's data and virtual environments follow it."""

import errno
import os
import re
import shutil
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path

from tierdown.base.atomic import replacing
from tierdown.base.git import Git, GitFailed, common_folder_of, git_folder_of
from tierdown.base.pushes import ADDRESS_SETTINGS, no_push_config, parse_settings
from tierdown.errors import Refused
from tierdown.workspace.folder import disk

# Other checkouts' records, and the submodules' data, which each submodule's copy gets for itself.
_NOT_OF_THIS_CHECKOUT = {"worktrees", "modules", "commondir", "gitdir", "index.lock", "locked"}
_PATH_FILES = ("bin/*", *(f"lib/*/site-packages/{name}" for name in ("*.pth", "__editable__*.py", "*.egg-link")))
_PYTHON_IN_A_COPY = str(Path(__file__).parents[1] / "data/python_in_a_copy")  # which reads these two
COPY_VARIABLE = "TIERDOWN_COPY"
ORIGINALS_VARIABLE = "TIERDOWN_COPY_OF"
PYTHON_FOLDER_VARIABLE = "TIERDOWN_COPY_PYTHON"  # names that folder, for a command that sets PYTHONPATH itself
_GIT_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
_CARGO_FOLDERS = {  # a key of Cargo's settings, and the variables that overrule it
    b"target-dir": ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"),
    b"build-dir": ("CARGO_BUILD_BUILD_DIR",),
}
_PATH_FILE_BYTES = 1024 * 1024
_START_OF_A_PATH = r"(?<![\w.-])"
# A project in /app is not what `$(pwd)/app`, `~/app`, `*/app`, `http://app` or the import `"@/app"` means.
_START_OF_A_SHORT_PATH = r"""(?<![\w.)}~*-])(?<!\w:/)(?<!["']@)"""


class Stopped(Exception):
    pass


def relocate(text: str, source: Path, target: Path) -> str:
    """`text` with each absolute path under `source` led to `target`."""
    start = _START_OF_A_SHORT_PATH if len(source.parts) == 2 else _START_OF_A_PATH
    return re.sub(rf"{start}{re.escape(str(source))}(?![\w@+~-]|\.\w)", lambda _: str(target), text)


def environment_for(env: Mapping[str, str], source: Path, target: Path) -> dict[str, str]:
    """`env` for commands in the copy `target`, so that they use its programs and test its code."""
    moved = {name: relocate(value, source, target) for name, value in env.items() if name not in _GIT_VARIABLES}
    _give_own_build_folders(moved, source, target)
    return moved | _variables_for_python(env, source, target)


def originals_in(env: Mapping[str, str]) -> list[str]:
    """The folders that the copy in `env` stands for."""
    return [folder for folder in env.get(ORIGINALS_VARIABLE, "").split("\n") if folder]


def _variables_for_python(env: Mapping[str, str], source: Path, target: Path) -> dict[str, str]:
    """An environment outside the project is not copied, so each Python overrules its editable installs as it starts."""
    earlier = [env.get(COPY_VARIABLE, ""), *originals_in(env)]
    originals = earlier if str(source) in earlier else [str(source)]  # a copy of a copy stands for both
    own_folders = (folder for folder in env.get("PYTHONPATH", "").split(os.pathsep) if folder != _PYTHON_IN_A_COPY)
    folders = [_PYTHON_IN_A_COPY, *(relocate(folder, source, target) for folder in own_folders if folder)]
    return {
        "PYTHONPATH": os.pathsep.join(folders),
        PYTHON_FOLDER_VARIABLE: _PYTHON_IN_A_COPY,
        COPY_VARIABLE: str(target),
        ORIGINALS_VARIABLE: "\n".join(originals),
    }


def _give_own_build_folders(env: dict[str, str], source: Path, target: Path) -> None:
    """In a folder that several copies build in, one's check would run what another has built."""
    cargo_home = Path(env.get("CARGO_HOME") or Path(env.get("HOME", "/"), ".cargo"))
    folders = (cargo_home, *(folder / ".cargo" for folder in (source, *source.parents)))
    settings = b""
    for file in (folder / name for folder in folders for name in ("config.toml", "config")):
        with suppress(OSError):
            settings += file.read_bytes()
    for key, variables in _CARGO_FOLDERS.items():
        is_set_outside = any(not Path(env[name]).is_relative_to(target) for name in variables if name in env)
        if is_set_outside or re.search(rb"(?m)^[^#]*\b%s\s*=" % key, settings):
            env |= dict.fromkeys(variables, str(target / "target"))
    if not (target / env.get("UV_PROJECT_ENVIRONMENT", "")).is_relative_to(target):
        del env["UV_PROJECT_ENVIRONMENT"]


def copy_project(source: Path, target: Path, stop: threading.Event, leave_out: Collection[Path] = ()) -> list[str]:
    """`source` is a real path, and is only read. Returns warnings, or raises `Stopped` soon after `stop` is set."""
    copier = Copier(source, target, stop, leave_out)
    try:
        copier.folder(source, target)
    except OSError as error:
        raise Refused(
            "cannot_copy",
            f"{source} cannot be copied to {target}: {error.strerror}. Set TMPDIR to a folder with room for four "
            "copies of it.",
        ) from None
    sentences = (
        (copier.unread, "cannot be read, so the copies lack it"),
        (copier.shared, "links to a folder outside the project, which every copy shares and a command can change"),
    )
    return [
        f"{paths[0]} (and {len(paths) - 1:,} more) {what}." if len(paths) > 1 else f"{paths[0]} {what}."
        for paths, what in sentences
        if paths
    ]


class Copier:
    """Copies parts of the folder `source` to the same places under `target`."""

    def __init__(
        self,
        source: Path,
        target: Path,
        stop: threading.Event,
        leave_out: Collection[Path],
        *,
        skipped_names: Collection[str] = (),
        copy_file: Callable[[Path, Path], None] = disk.copy_file,
    ) -> None:
        self._source = source
        self._target = target
        self._stop = stop
        self._leave_out = leave_out
        self._skipped_names = skipped_names
        self._copy_file = copy_file
        self.unread: list[Path] = []
        self.shared: list[Path] = []

    def folder(self, source: Path, target: Path, skip: Collection[str] = ()) -> None:
        target.mkdir(parents=True, exist_ok=True)
        with os.scandir(source) as listing:
            entries = [entry for entry in listing if entry.name not in skip]
        for entry in entries:
            if self._stop.is_set():
                raise Stopped
            try:
                self.copy(entry, target / entry.name)
            except OSError as error:
                if error.errno not in (errno.EACCES, errno.EPERM, errno.ENOENT):
                    raise
                self.unread.append(Path(entry.path))
        if any(entry.name == "pyvenv.cfg" for entry in entries):
            self._move_environment(target)

    def copy(self, entry: os.DirEntry[str] | Path, target: Path) -> None:
        path = Path(entry)
        if path in self._leave_out or entry.name in self._skipped_names:
            return
        if entry.name == ".git" and (git_folder := git_folder_of(path)):
            self.repository(git_folder, target)
        elif entry.is_symlink():
            target.symlink_to(self._link(path, target))
        elif entry.is_dir():
            self.folder(path, target)
        elif entry.is_file():  # a socket or a pipe belongs to a process of the original's
            self._copy_file(path, target)

    def _link(self, link: Path, copy: Path) -> str:
        """Whatever leads into the project leads into the copy, and whatever leads out of it leads where it did."""
        written = os.readlink(link)
        named = link.parent / written
        one_step = Path(os.path.normpath(Path(os.path.realpath(named.parent)) / named.name))
        for place in (one_step, Path(os.path.realpath(named))):
            if place.is_relative_to(self._source):
                moved = self._target / place.relative_to(self._source)
                shortest = os.path.relpath(moved, copy.parent)
                return written if Path(written) == Path(shortest) else shortest
        if os.path.isdir(named):
            self.shared.append(link)
        return str(one_step)

    def repository(self, git_folder: Path, target: Path, *, borrow_objects: bool = False) -> None:
        """A `.git` of the copy's own, also for a worktree or a submodule, whose `.git` only points elsewhere."""
        common = common_folder_of(git_folder)
        large = {"objects", "lfs", "logs"} if borrow_objects else set()
        if common != git_folder:
            # Of the main checkout's files (its HEAD, index, a merge under way) only the shared ones are wanted.
            shared = {"objects", "refs", "reftable", "packed-refs", "config", "hooks", "info", "shallow", "lfs"}
            self.folder(common, target, set(os.listdir(common)) - (shared - large))
        self.folder(git_folder, target, _NOT_OF_THIS_CHECKOUT | large)
        if borrow_objects:  # git reads them from the original, and writes new ones only here
            (target / "objects/info").mkdir(parents=True)
            (target / "objects/info/alternates").write_bytes(os.fsencode(common / "objects"))
        for config in (target / "config", target / "config.worktree"):
            if not config.is_file():
                continue
            settings = config.read_bytes()
            config.unlink()  # it may be a link, which git would write through
            config.write_bytes(settings)
            _leave_nowhere_to_push(config, has_remotes=b"[remote" in settings.lower())
            if re.search(rb"(?im)worktree\s*=|bare\s*=\s*true", settings):
                for key in ("core.worktree", "core.bare"):
                    with suppress(GitFailed):  # it was not set, or there is no git to obey it
                        Git("/", os.environ).output("config", "--file", str(config), "--unset-all", key)

    def _move_environment(self, environment: Path) -> None:
        """Scripts and editable installs name the project by its path, so checks would test the original."""
        for path in (found for pattern in _PATH_FILES for found in environment.glob(pattern)):
            is_own = path.resolve().is_relative_to(self._target)
            if (
                is_own
                and not path.is_symlink()
                and path.is_file()
                and path.stat().st_size <= _PATH_FILE_BYTES
                and os.access(path, os.W_OK)
            ):
                text = os.fsdecode(path.read_bytes())
                if "\0" not in text and (moved := relocate(text, self._source, self._target)) != text:
                    with replacing(path) as draft:  # it may be a hard link
                        draft.write_bytes(os.fsencode(moved))
                        shutil.copymode(path, draft)


def _leave_nowhere_to_push(config: Path, *, has_remotes: bool) -> None:
    listing = b""
    if has_remotes:
        with suppress(GitFailed):
            git = Git("/", os.environ, reads_files=False)
            listing = git.output("config", "--file", str(config), "-z", "--get-regexp", ADDRESS_SETTINGS)
    with config.open("ab") as file:
        file.write(os.fsencode(no_push_config(parse_settings(listing))))
