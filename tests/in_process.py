"""Running the command in the test's own process, which is many times quicker than starting one."""

import contextlib
import io
import json

from tierdown.__main__ import main


def command(*args, status=0):
    """Standard output and standard error."""
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        assert main(list(args)) == status, err.getvalue()
    return out.getvalue(), err.getvalue()


def command_json(*args, status=0):
    return [json.loads(line) for line in command(*args, "--json", status=status)[0].splitlines()]
