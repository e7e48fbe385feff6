"""The wiring of the Pi engine, for `--engine pi` and for the extension's bridge."""

import json

from tierdown.config.files import read_text
from tierdown.config.pi_install import find_pi
from tierdown.config.places import Places
from tierdown.engines.pi.engine import PiEngine


def pi_engine(places: Places) -> PiEngine:
    """The installed Pi as an engine. A project's extensions load only if both tierdown and Pi trust it."""
    pi = find_pi()
    program = pi.package / json.loads(read_text(pi.package / "package.json"))["bin"]["pi"]
    return PiEngine([str(pi.node), str(program), *([] if places.projects else ["--no-approve"])], places.workspace)
