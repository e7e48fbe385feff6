"""Asking the pinned Pi itself, as the reference."""

import json
import os
import subprocess

from tests.support import NODE, PI_MODULES

PI_PACKAGE = PI_MODULES / "@earendil-works/pi-coding-agent"


def ask_pi(script):
    """The JSON that a module prints when it is run in Pi's package folder."""
    done = subprocess.run(
        [NODE, "--input-type=module"],
        input=script,
        cwd=PI_PACKAGE,
        env=os.environ | {"PI_OFFLINE": "1"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
