"""Whether tierdown's own words make real models fail: twelve one-function tasks through `eval`, under 1.7B.

usage: .venv/bin/python -m benchmarks.wording FOLDER [SRC]

FOLDER is as for small_models.py. SRC is the `src` of another checkout, whose wording is then tried instead.
"""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from benchmarks.small_models import PARENT, PROFILE, served
from tests.support import TIERDOWN

# Each function, what it returns, and what must then be true.
FUNCTIONS = [
    ("is_even(n)", "whether n is even", "is_even(4) and not is_even(7)"),
    ("count_vowels(text)", "how many vowels text has, in either case", "count_vowels('Education') == 5"),
    ("reverse_words(text)", "text with its words in reverse order", "reverse_words('ab cd ef') == 'ef cd ab'"),
    ("clamp(x, low, high)", "x held between low and high", "[clamp(x, 1, 5) for x in (0, 3, 9)] == [1, 3, 5]"),
    ("digit_sum(n)", "the sum of the digits of n, which may be negative", "digit_sum(-493) == 16"),
    ("unique(items)", "a list of the items without repeats, in order", "unique([3, 1, 3, 2, 1]) == [3, 1, 2]"),
    ("initials(name)", "the first letter of each word, in capitals", "initials('red green blue') == 'RGB'"),
    ("chunks(items, n)", "a list of lists of n items, the last shorter", "chunks([1, 2, 3], 2) == [[1, 2], [3]]"),
    ("second_largest(numbers)", "the second largest distinct number", "second_largest([1, 9, 3, 5, 9]) == 5"),
    ("invert(mapping)", "a dict with keys and values swapped", "invert({'a': 1, 'b': 2}) == {1: 'a', 2: 'b'}"),
    ("is_leap(year)", "whether year is a leap year", "is_leap(2000) and is_leap(2024) and not is_leap(1900)"),
    ("longest(words)", "the longest word, or None for an empty list", "longest(['a', 'abc']) == 'abc' != longest([])"),
]
CHECK = """
import os, re, sys
answer = open(os.environ["TIERDOWN_ANSWER_FILE"]).read()
try:
    exec(re.search(r"(?s)(?:.*?```(?:python)?\\n)?(.*?)(?:```|$)", answer)[1], names := {})
    sys.exit(None if eval(sys.argv[1], names) else "The function gives a wrong result.")
except Exception as error:
    sys.exit(f"{type(error).__name__}: {error}")
"""


def evaluate(source):
    with open("tasks.jsonl", "w") as file:
        for call, result, truth in FUNCTIONS:
            task = f"Write a Python function {call} that returns {result}."
            print(json.dumps({"task": task, "verify": shlex.join([sys.executable, "-c", CHECK, truth])}), file=file)
    command = [*TIERDOWN, "eval", "tasks.jsonl", "--agent", "small", "--parent", PARENT, "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, env=os.environ | source).stdout)


def main(models, source=None):
    source = {"PYTHONPATH": os.path.abspath(source)} if source else {}
    with served(models, "Answer with the code alone, with no comments.", most_tokens=128, stop="\n```\n"):
        for child in ("llama/smollm2-360m", "llama/smollm2-135m"):  # the second fails more, so it tries the climb more
            settings = f"models = {json.dumps([PARENT, child])}\n{PROFILE}"
            Path(os.environ["TIERDOWN_HOME"], "config.toml").write_text(settings)
            print(f"With {child} as the child:")
            report(evaluate(source))


def report(result):
    print(*result["trials"], sep="\n", file=sys.stderr)
    parent, _, climbing = result["policies"]
    trials = [trial for trial in result["trials"] if trial["policy"] == "climbing"]
    climbed = [trial["outcome"] == "passed" for trial in trials if len(trial["attempts"]) > 1]
    attempts = [each for trial in result["trials"] if trial["policy"] != "stepped_down" for each in trial["attempts"]]
    print(f"The parent alone passed {parent['passed']} of {parent['tasks']}, and with climbing {climbing['passed']}.")
    print(f"After a climb the parent passed {sum(climbed)} of {len(climbed)}.")
    print(f"{sum(each['failure'] == 'gave_up' for each in attempts)} of {len(attempts)} attempts gave up.")
    print(f"Climbing's cost per passed task, over the parent's: {climbing['against_parent']}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
