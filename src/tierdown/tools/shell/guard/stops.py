"""Reads a command's output for what the guard stopped.

The operating system gives the command an ordinary error, and tells nobody else. So an error counts as the guard's
only if it names a path that the bounds close and that the user could open, or is a known program's complaint about a
login that the user has and the guard hides.
"""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from tierdown.base.confinement import Stop
from tierdown.base.ports import ports_by_socket
from tierdown.base.pushes import NOWHERE
from tierdown.tools.shell.guard.bounds import Backend, Bounds
from tierdown.tools.shell.guard.policy import GuardPolicy

_READ_REFUSAL = "permission denied|operation not permitted|no such file|eacces|eperm|enoent"
# A refused write whose error names no path that can be placed. Rust's names none, and Python's `rmtree` only a name.
_UNPLACED_WRITE = (
    r"(?im): read-only file system$|\[Errno 30\]|\(os error 30\)|attempt to write a readonly database$|"
    r"code: 30, kind: ReadOnly|code: 13, kind: PermissionDenied"
)
_NO_START = r"(?:bwrap|sandbox-exec): .*"
_NO_NETWORK = (
    r"Network is unreachable|Temporary failure in name resolution|Could not resolve host|EAI_AGAIN|ENETUNREACH"
)
_NO_SOCKET = r"\b(connect|bind|listen)\b[^\n]{0,80}\n?[^\n]{0,80}(ermission denied|EACCES|peration not permitted)"
_NO_PUSH = f"(remote-|remote helper (for )?'){NOWHERE}"
_NO_ROOT = r'sudo: .*("no new privileges"|must be owned by uid 0|effective uid is not 0)'
_IN_A_PATH = r"""[^\s'"`:,()\[\]=]"""
_PATH = re.compile(
    rf"""['"`\u2018]([^'"`\u2019/\n]*/[^'"`\u2019\n]*)['"`\u2019]|(?<!{_IN_A_PATH})({_IN_A_PATH}*/{_IN_A_PATH}+)"""
)
_QUOTED_NAME = re.compile(r"""['"\u2018]([\w.-]+)['"\u2019]""")
_CHANGE_OF_FOLDER = re.compile(r"""(?:^|[;&\n])\s*cd +["']?([^\s;&|"'\0]+)""")
_PROGRAM = re.compile(r"^\S+: (?=.*: )")  # as in "/bin/bash: line 1: x: Permission denied"
_GENERAL_FOLDERS = {".config", ".local", "share", "state", ".cache", "Library", "Application Support", ".cargo", "go"}
_UNPLACED = Stop(
    "write",
    "The guard seems to have stopped a write outside the workspace, to a path that the command did not name. "
    "The user can allow its folder by adding that to the setting `sandbox_allow`.",
)
_LAST_PART = 50_000  # characters of an output
_MOST_STOPS = 3
_MOST_ERRORS = 200
_MOST_FOLDERS = 50
_LONGEST_LINE = 2000
_LINES_BEFORE = 3  # cargo and uv name the path, and give the cause below it


class StopReader:
    """For a `command` that started in `folder`."""

    def __init__(self, policy: GuardPolicy, bounds: Bounds, backend: Backend, command: str, folder: Path) -> None:
        self._policy = policy
        self._bounds = bounds
        self._backend = backend
        self._folder = _last_folder(command, folder)

    def read(self, output: str, *, failed: bool) -> tuple[Stop, ...]:
        stops = list(self._stopped_paths(output, failed))
        if re.search(_NO_PUSH, output):
            stops.append(Stop("push", "The guard stopped `git push`. A child never pushes: that is the user's to do."))
        if re.search(_NO_ROOT, output):
            stops.append(Stop("root", "The guard stopped `sudo`. The user can run that, or set `sandbox = false`."))
        if failed and (fault := re.match(_NO_START, output)):
            stops.append(Stop("fault", f"The guard could not start the command ({fault[0][:300]})."))
        if failed and not stops:
            stops += self._stopped_removal(output)
        if failed and not stops:
            stops += _complaints(output, self._policy, self._bounds)
        return tuple(dict.fromkeys(stops))[:_MOST_STOPS]

    def _stopped_paths(self, output: str, failed: bool) -> Iterator[Stop]:
        errors = re.compile(f"{self._backend.write_refusal}|{_READ_REFUSAL}")
        if not errors.search(lower_case := output.lower()):
            return
        lines = [line[:_LONGEST_LINE] for line in output.split("\n")]
        numbered = enumerate(lower_case.split("\n"))
        error_lines = ((number, line) for number, line in numbered if errors.search(line) and "warn" not in line)
        for number, line in islice(error_lines, _MOST_ERRORS):
            # `git branch -D` and its like only try to tidy the configuration, and succeed without.
            if "could not write config file" in line and not failed:
                continue
            for path in _paths_near(lines, number, self._folder):
                if self._bounds.access(path) == "none" and os.access(path, os.R_OK):
                    yield _hidden(path, self._policy, self._bounds)
                elif re.search(self._backend.write_refusal, line) and _user_can_write(path):
                    yield from self._write(path)

    def _stopped_removal(self, output: str) -> Iterator[Stop]:
        """Python's `rmtree` names only the last part of a path. Its traceback most often shows the folder."""
        refused = re.search(rf"(?i)(?:{self._backend.write_refusal}): '([^/'\n]+)'", output)
        if not refused or "rmtree" not in output:
            return
        home = self._policy.confinement.home
        ending = output[-_LAST_PART:].replace("\0", "")
        named = [_real(quoted or bare, self._folder) for quoted, bare in _PATH.findall(ending)]
        named += [home / name for name in _QUOTED_NAME.findall(ending) if name.strip(".")]
        for folder in islice(dict.fromkeys(reversed(named)), _MOST_ERRORS):
            is_closed = self._bounds.access(folder) == "read" and not home.is_relative_to(folder)
            if is_closed and os.access(folder, os.W_OK) and _holds(folder, refused[1]):
                yield stopped_write(folder, self._policy)
                return
        yield _UNPLACED

    def _write(self, path: Path) -> Iterator[Stop]:
        if self._bounds.access(path) != "write":
            yield stopped_write(path, self._policy)
        elif not self._backend.can_write(self._bounds, path):
            why = f"{self._backend.name} cannot allow it and still keep back what is beside it"
            fix = "Use $TMPDIR instead. The user can allow it by installing bubblewrap."
            yield Stop("write", f"The guard stopped a write to {_shown(path, self._policy)}: {why}. {fix}")


def _last_folder(command: str, folder: Path) -> Path:
    """The folder that relative paths in the output most likely start at."""
    for name in _CHANGE_OF_FOLDER.findall(command):
        if os.path.isdir(moved := folder / os.path.expanduser(name.replace("$HOME", "~"))):
            folder = moved
    return folder


def _paths_near(lines: list[str], number: int, folder: Path) -> list[Path]:
    """The real paths that the error in a line is about."""
    line = _PROGRAM.sub("", lines[number])
    names = [quoted or bare for quoted, bare in _PATH.findall(line)][-2:]
    if not names:
        names = _QUOTED_NAME.findall(line)
    if not names:  # as in "cat: .env: Permission denied"
        names = [word for word in re.findall(r"([^\s:]+): ", line) if os.path.lexists(os.path.join(folder, word))]
    if not names and "os error" in line:
        before = "\n".join(lines[max(number - _LINES_BEFORE, 0) : number])
        names = [quoted or bare for quoted, bare in _PATH.findall(before)][-1:]
    return [_real(name, folder) for name in names if "\0" not in name and not name.endswith("...")]


def _real(name: str, folder: Path) -> Path:
    return Path(os.path.realpath(folder / os.path.expanduser(name)))


def _holds(folder: Path, name: str) -> bool:
    return any(name in folders or name in files for _, folders, files in islice(os.walk(folder), _MOST_FOLDERS))


def _user_can_write(path: Path) -> bool:
    if path.parts[1:2] in (("dev",), ("proc",)):  # which the guard leaves as they are
        return False
    nearest = next(each for each in (path, *path.parents) if os.path.exists(each))
    return os.access(nearest, os.W_OK)


def _hidden(path: Path, policy: GuardPolicy, bounds: Bounds) -> Stop:
    rule = next(each for each in (path, *path.parents) if each in bounds.rules)
    if rule in policy.denied:
        name = rule.relative_to(bounds.project) if rule.is_relative_to(bounds.project) else _shown(rule, policy)
        return Stop("denied", f"The guard stopped a read of {name}, which a rule of the user's denies (`deny_read`).")
    return Stop(
        "login", f"The guard stopped a read of {_shown(rule, policy)}, which holds credentials. {_fix(rule, policy)}"
    )


def stopped_write(path: Path, policy: GuardPolicy) -> Stop:
    stopped = f"The guard stopped a write to {_shown(path, policy)}"
    if inner := policy.programs_around(path):
        return Stop("write", f"{stopped}, which says what programs run later. {_fix(inner, policy)}")
    where = "Commands write only in the workspace, $TMPDIR and package caches."
    return Stop("write", f"{stopped}. {where} {_fix(_folder_to_allow(path, policy.confinement.home), policy)}")


def _folder_to_allow(path: Path, home: Path) -> Path:
    """A program's own folder in the home folder, such as ~/.config/app, or else the folder that holds `path`."""
    if home in path.parents and path.relative_to(home).parts[0].startswith((".", "Library", "go")):
        below_home = [each for each in reversed(path.parents) if home in each.parents]
        return next((each for each in below_home if each.name not in _GENERAL_FOLDERS), path)
    return path if path.is_dir() or path.parent in (home, *home.parents) else path.parent


def _complaints(output: str, policy: GuardPolicy, bounds: Bounds) -> Iterator[Stop]:
    for path, login in policy.hidden_logins.items():
        if login.complaint and re.search(login.complaint, output, re.MULTILINE):
            needs = f"The command needs a login, and the guard hides {_shown(path, policy)}."
            yield Stop("login", f"{needs} {_fix(path, policy)}")
    if not bounds.network and _needs_the_network(output):
        fix = " The user can turn it on with `tierdown config set sandbox_network true`." if bounds.is_strict else ""
        yield Stop("network", f"The command needs the network, which is off for it.{fix}")
    if re.search(_UNPLACED_WRITE, output):
        yield _UNPLACED


def _needs_the_network(output: str) -> bool:
    """With the network off, even loopback is another one, on which the user's own servers refuse a connection."""
    if re.search(_NO_NETWORK, output) or re.search(_NO_SOCKET, output):
        return True
    refusals = re.findall(r"(?im)^.{0,300}(?:connection refused|econnrefused).{0,300}", output)
    ports = {int(port) for line in refusals for port in re.findall(r"(?:[:/]|port[ =])(\d{2,5})\b", line)}
    return bool(ports and ports.intersection(ports_by_socket().values()))


def _fix(path: Path, policy: GuardPolicy) -> str:
    create = "" if os.path.exists(path) else "creating it and "
    return f'The user can allow it by {create}adding "{_shown(path, policy)}" to the setting `sandbox_allow`.'


def _shown(path: Path, policy: GuardPolicy) -> str:
    home = policy.confinement.home
    return f"~/{path.relative_to(home)}" if home in path.parents else str(path)
