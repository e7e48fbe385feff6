"""Checks one sample task, given as JSON. It knows only digests of what is right, and never prints what that is."""

import hashlib
import json
import os
import re
import subprocess
import sys

# Runs in a process of its own, so that the project's code cannot end the check early or change its verdict.
PROBER = """
import datetime, json, sys
sys.path.append(".")
from lending import catalogue, export, fines, holds, isbn, loans, members, notices, settings
date = datetime.date
def value(expression):
    try:
        return repr(eval(expression))
    except Exception as error:
        return "raises " + type(error).__name__
print("\\n" + json.dumps([value(expression) for expression in json.loads(sys.argv[1])]))
"""


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def check_answer(expected: str) -> str | None:
    with open(os.environ["TIERDOWN_ANSWER_FILE"], encoding="utf-8") as file:
        given = re.findall(r"(?im)^[\s*_#>`-]*answer[*_`]*:(.*)$", file.read())
    if not given:
        return "The reply has no line that starts with ANSWER:"
    answer = re.sub(r"[\s*`'\"]|\(\)", "", given[-1].lower()).removeprefix("./").rstrip(".")
    return None if digest(answer) == expected else f"{given[-1].strip()[:200]} is not the answer."


def check_code(probes: dict[str, str]) -> str | None:
    command = [sys.executable, "-I", "-S", "-B", "-c", PROBER, json.dumps(list(probes))]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120, check=False)
    try:
        values = dict(zip(probes, json.loads(done.stdout.splitlines()[-1]), strict=True))
    except (IndexError, TypeError, ValueError):
        return f"The package did not load.\n{done.stderr}"
    wrong = [f"Wrong: {probe} -> {value}" for probe, value in values.items() if digest(str(value)) != probes[probe]]
    return "\n".join(wrong) or None


if __name__ == "__main__":
    entry = json.loads(sys.argv[1])
    sys.exit(check_answer(entry["answer"]) if "answer" in entry else check_code(entry["probes"]))
