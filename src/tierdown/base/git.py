"""Runs git safely: a repository's configuration can name programs, and none of them may start.

Hooks, filters, the file system monitor, the pager and fetching are off for every command. A command that prints a patch
must also be given `--no-ext-diff` and `--no-textconv`, which have no setting.
"""

import copy
import os
import selectors
import subprocess
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

IDENTITY_VARIABLES = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL")
_KEPT_VARIABLES = {"GIT_CONFIG_NOSYSTEM", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CEILING_DIRECTORIES"}
_VARIABLES = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",  # stops the fetch in a git too old for the variable above
    "LC_ALL": "C",
}
_SETTINGS = (
    "core.fsmonitor=",
    "core.hooksPath=/dev/null",
    "core.quotePath=false",
    "diff.autoRefreshIndex=false",  # diff rewrites the index even without optional locks
    "log.follow=false",  # a rename could lead out of the workspace
    "log.showSignature=false",
)
_MAX_MESSAGE = 64 * 1024


class GitFailed(Exception):
    """git could not start, or ended with an exit code that was not expected."""


class Git:
    """git in one folder. Make a new one for each job, since it switches off the filters that are set now.

    The `GIT_` variables of `env` are dropped; give those that you mean, such as `GIT_DIR`, in `variables`. `settings`
    are more `name=value` settings. `check` is called ten times a second, and stops git by raising. Looking for
    filters takes a process, which `reads_files=False` spares a job in which no filter can start.
    """

    def __init__(
        self,
        folder: str,
        env: Mapping[str, str],
        *,
        variables: Mapping[str, str] | None = None,
        settings: Sequence[str] = (),
        check: Callable[[], None] = lambda: None,
        reads_files: bool = True,
        umask: int = -1,
    ) -> None:
        self._umask = umask
        self._folder = folder
        self._check = check
        kept = {name: value for name, value in env.items() if not name.startswith("GIT_") or name in _KEPT_VARIABLES}
        self._env = {**kept, **_VARIABLES, **(variables or {})}
        self._settings = [*_SETTINGS, *settings]
        keys = os.fsdecode(self.output("config", "--list", "--name-only", "-z")).split("\0") if reads_files else ()
        for driver in {key.rpartition(".")[0] for key in keys if key.startswith("filter.")}:
            if "=" in driver:
                raise GitFailed(f"git was not run, because its {driver} cannot be switched off.")
            self._settings += [f"{driver}.{key}" for key in ("clean=", "smudge=", "process=", "required=false")]

    def within(self, folder: str, variables: Mapping[str, str]) -> "Git":
        """The same git in another folder, with more variables."""
        other = copy.copy(self)
        vars(other).update(_folder=folder, _env={**self._env, **variables})
        return other

    def output(self, *arguments: str, stdin: bytes = b"", ok: Collection[int] = (0,)) -> bytes:
        """All of standard output. An exit code that is not in `ok` raises `GitFailed`."""
        return b"".join(self.stream(*arguments, stdin=stdin, ok=ok))

    def stream(self, *arguments: str, stdin: bytes = b"", ok: Collection[int] = (0,)) -> Generator[bytes, None, None]:
        """Standard output as it comes. Closing the generator stops git."""
        settings = [word for setting in self._settings for word in ("-c", setting)]
        command = ["git", "--no-pager", *settings, *arguments]
        pipe = subprocess.PIPE
        try:
            process = subprocess.Popen(
                command,
                cwd=self._folder,
                env=self._env,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                start_new_session=True,
                umask=self._umask,
            )
        except OSError as error:
            raise GitFailed(f"git could not start: {error.strerror}.") from None
        with process, selectors.PollSelector() as pipes:
            assert process.stdin and process.stdout and process.stderr
            os.set_blocking(process.stdin.fileno(), False)
            pipes.register(process.stdin, selectors.EVENT_WRITE)
            pipes.register(process.stdout, selectors.EVENT_READ)
            pipes.register(process.stderr, selectors.EVENT_READ)
            unsent = memoryview(stdin)
            message = b""
            try:
                while pipes.get_map():
                    self._check()
                    for ready, _ in pipes.select(0.1):
                        if ready.fileobj is process.stdin:
                            with suppress(BrokenPipeError):  # git gave up, and its exit code says why
                                if unsent := unsent[os.write(ready.fd, unsent) :]:
                                    continue
                            pipes.unregister(process.stdin)
                            process.stdin.close()
                        elif not (chunk := os.read(ready.fd, 65536)):
                            pipes.unregister(ready.fileobj)
                        elif ready.fileobj is process.stdout:
                            yield chunk
                        elif len(message) <= _MAX_MESSAGE:
                            message += chunk
                if process.wait() not in ok:
                    whole_lines = message[: message.rfind(b"\n") + 1]
                    raise GitFailed(f"git failed: {whole_lines.decode(errors='replace').strip()}")
            finally:
                process.kill()


def nul_joined(lines: Iterable[str]) -> bytes:
    """Input for a git command that was given `-z`."""
    return os.fsencode("".join(f"{line}\0" for line in lines))


def nul_split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def files_in_tree(git: Git, tree: str, paths: Collection[str] = ()) -> dict[str, str]:
    """The mode and id of each file in a tree or a commit, at every depth. With `paths`, of those alone."""
    lines = nul_split(git.output("ls-tree", "-r", "-z", tree, "--", *paths))
    parts = (line.partition("\t") for line in lines)
    return {path: f"{facts[:6]} {facts.rpartition(' ')[2]}" for facts, _, path in parts}


def repository_top(folder: str) -> str | None:
    """The nearest folder, from `folder` up, that has a `.git`."""
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder


def git_folder_of(dot_git: Path) -> Path | None:
    """The folder of git's data that a `.git` folder is, or that a `.git` file points to."""
    folder = dot_git
    if dot_git.is_file():
        with dot_git.open("rb") as file:
            folder = dot_git.parent / os.fsdecode(file.readline(8192)).removeprefix("gitdir:").strip()
    return folder.resolve() if os.path.lexists(folder / "HEAD") else None


def common_folder_of(git_folder: Path) -> Path:
    """The main checkout's git folder, which a linked worktree shares."""
    pointer = git_folder / "commondir"
    if not pointer.is_file():
        return git_folder
    return (git_folder / os.fsdecode(pointer.read_bytes()).strip()).resolve()
