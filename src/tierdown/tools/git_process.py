"""Run git so that it only reads: a repository's configuration can name programs, and none of them may start."""

import os
import select
import subprocess
from collections.abc import Generator, Mapping

from tierdown.tools.output import Deadline, ToolError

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


class GitFailed(ToolError):
    pass


class Git:
    """git in one folder, for one call. Make a new one each time, since it reads the filters that are set now."""

    def __init__(self, folder: str, env: Mapping[str, str], deadline: Deadline) -> None:
        self._folder = folder
        self._deadline = deadline
        self._env = {name: value for name, value in env.items() if name[:4] != "GIT_" or name in _KEPT_VARIABLES}
        self._env |= _VARIABLES
        self._settings = list(_SETTINGS)
        keys = os.fsdecode(self.output("config", "--list", "--name-only", "-z")).split("\0")
        for driver in {key.rpartition(".")[0] for key in keys if key.startswith("filter.")}:
            if "=" in driver:
                raise GitFailed(
                    f"git was not run, because its {driver} cannot be switched off. Read the files instead."
                )
            self._settings += [f"{driver}.{key}" for key in ("clean=", "smudge=", "process=", "required=false")]

    def output(self, *arguments: str) -> bytes:
        return b"".join(self.stream(*arguments))

    def stream(self, *arguments: str) -> Generator[bytes, None, None]:
        """Standard output as it comes. Closing the generator stops git."""
        settings = [word for setting in self._settings for word in ("-c", setting)]
        try:
            process = subprocess.Popen(
                ["git", "--no-pager", *settings, *arguments],
                cwd=self._folder,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise GitFailed(f"git could not start: {error.strerror}. Read the files instead.") from None
        with process:
            assert process.stdout and process.stderr
            message = b""
            pipes = {process.stdout.fileno(), process.stderr.fileno()}
            poller = select.poll()
            for pipe in pipes:
                poller.register(pipe, select.POLLIN)
            try:
                while pipes:
                    self._deadline.check()
                    for pipe, _ in poller.poll(100):
                        if not (chunk := os.read(pipe, 65536)):
                            pipes.remove(pipe)
                            poller.unregister(pipe)
                        elif pipe == process.stdout.fileno():
                            yield chunk
                        elif len(message) <= _MAX_MESSAGE:
                            message += chunk
                if process.wait():
                    whole_lines = message[: message.rfind(b"\n") + 1]
                    raise GitFailed(f"git failed: {whole_lines.decode(errors='replace').strip()}")
            finally:
                process.kill()
