"""What the tests of where a run starts and climbs have in common."""

import tierdown
from tests.ledgers import OPUS

PARENT = tierdown.Parent(OPUS, "high")
FLAGS = ["--parent", OPUS, "--parent-thinking", "high"]
TASK = "$ echo new > a"


def attempts(run):
    run = run if isinstance(run, dict) else run.to_json()
    return [(each["decision"]["model"], each["decision"]["thinking"]) for each in run["attempts"]]
