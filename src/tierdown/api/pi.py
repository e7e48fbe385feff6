"""The wiring of the Pi engine, for `--engine pi` and for the extension's bridge."""

import json

from tierdown.api.runs import Runs
from tierdown.config.files import read_text
from tierdown.config.pi_install import find_pi
from tierdown.config.places import Places
from tierdown.engines.pi.channel import PROTOCOL, Channel, Closed, Message
from tierdown.engines.pi.engine import PiEngine
from tierdown.engines.pi.sessions import Sessions
from tierdown.errors import Refused
from tierdown.runtime.ledger import reading

__all__ = ["PROTOCOL", "Channel", "Closed", "Message", "Sessions", "check_of_pi_run", "pi_engine"]


def pi_engine(places: Places) -> PiEngine:
    """The installed Pi as an engine. A project's extensions load only if both tierdown and Pi trust it."""
    pi = find_pi()
    program = pi.package / json.loads(read_text(pi.package / "package.json"))["bin"]["pi"]
    return PiEngine([str(pi.node), str(program), *([] if places.projects else ["--no-approve"])], places.workspace)


def check_of_pi_run(runs: Runs, run_id: str) -> str | None:
    """The command that a resume would run as its check. Refuses a run that would go on outside Pi's hooks."""
    job = reading.job_of(runs._db, run_id)
    if job.engine != Sessions.name:
        raise Refused("not_allowed", f"Run {run_id} is not a Pi session. Continue it with `tierdown resume`.")
    return job.verify
