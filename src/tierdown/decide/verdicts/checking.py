"""What a failed check's output means."""

import re
from collections import Counter
from collections.abc import Collection, Hashable

ANSWER_VARIABLE = "TIERDOWN_ANSWER_FILE"
REFUSAL_TO_DELEGATE = "A child cannot delegate further"
SAME_FAILURES = 3  # runs of a batch that must fail alike before their check counts as broken

_EXCERPT_CHARACTERS = 3000
_CANNOT_EXECUTE = (126, 127)  # the shell's own statuses
# How programs say that what they were asked to run is not there. The group is its name.
_MISSING = (
    r"(\S+): (?:command )?not found$",  # bash, dash
    r"^\S*(?:sh|env|timeout): (?:line \d+: |\d+: )?\W?([\w./-]+)\W?: (?:No such file|Permission denied|Is a directory)",
    r"^\S*sh: \d+: (?:cannot|Can't) open ([^\s:]+)",
    r"No module named '?([\w.]+)",  # Python
    r"can't open file '([^']+)'",
    r"file or directory not found: ([^\s:]+)",  # pytest
    r"Cannot find module '([^']+)'",  # Node
    r"Missing script: \"?([^\s\"]+)",  # npm
    r"(?:Command|Script not found) \"([^\"]+)\"",  # pnpm, Yarn, Bun
    r"No rule to make target [`']([^']+)'\.",
    r"(make): \*\*\* No targets specified",
    r"does not contain recipe `([^`]+)`",  # just
    r"(?:no such (?:sub)?command|Failed to spawn):? `([^`]+)`",  # Cargo, uv
    r"^go (\S+): unknown command",
)
_LACKS_A_FILE = (
    r"No such file or directory|ENOENT|(?:: |command )not found|No module named|Cannot find (?:module|package)"
    r"|[Cc]an(?:not|'t) open|failed to (?:load|read)|does not exist"
)
# What differs between two runs of one failure: lengths of time, times of day, addresses and temporary names.
_INCIDENTAL = (
    r"\d+(?:[.,]\d+)?\s?(?:[nuµm]?s|secs?|seconds?|m|mins?|minutes?)(?![a-z])|\d+:\d\d:\d\d(?:[.,]\d+)?|0x[0-9a-f]{6,}"
    r"|(?:duration|elapsed|time|took)\w*[\s:=]+[\d.]+|pytest-\d+|/tmp\w{6,}|answer-\w+"
)


def cannot_start(command: str, output: str, *, status: int, task: str, changed: Collection[str]) -> bool:
    """Whether a check failed through its own fault, which no better model would mend. `changed` is the child's work."""
    if REFUSAL_TO_DELEGATE in output:
        return True
    childs = {last_name(path) for path in changed}
    missing = {last_name(name) for pattern in _MISSING for name in re.findall(f"(?m){pattern}", output)} - {""}
    stems = {name: name.rpartition(".")[0] or name for name in missing}
    # What the task asks for, or the child has removed, is the child's to supply.
    if any(names(task, stem) or {name, f"{name}.py"} & childs for name, stem in stems.items()):
        return False
    if any(names(command, name) for name in missing):
        return not childs & {"Makefile", "makefile", "package.json", "justfile"} or status in _CANNOT_EXECUTE
    is_childs_script = any(names(f"{command}\n{output}", name) for name in childs)
    return status in _CANNOT_EXECUTE and not is_childs_script


def lacks_a_file(output: str) -> bool:
    """Whether a command says that a file, folder or module that it needs is not there."""
    return re.search(_LACKS_A_FILE, output) is not None


def excerpt(output: str, most: int = _EXCERPT_CHARACTERS) -> str:
    """The start and, where test runners put their verdict, the end."""
    output = output.strip()
    if len(output) <= most:
        return output
    head = most // 3
    return f"{output[:head]}\n[...]\n{output[head - most :]}"


def with_status(output: str, status: int | None) -> str:
    """A check's output, and how it ended. A `status` of None means that it ran out of time."""
    end = "stopped at the time limit, command_timeout" if status is None else f"exit status {status}"
    return f"{output}\n({end})".strip()


def failure_signature(output: str) -> str:
    """The same text for two outputs that differ only in their timings and the like."""
    return " ".join(re.sub(r"([=_-])\1+", r"\1", re.sub(_INCIDENTAL, "", output, flags=re.IGNORECASE)).split())


class CheckResults:
    """How the checks of batches have ended. A key stands for one check in one batch and workspace."""

    def __init__(self) -> None:
        self._passed: set[Hashable] = set()
        self._failures: Counter[tuple[Hashable, str]] = Counter()
        self._verdicts: dict[Hashable, str] = {}

    def add(self, key: Hashable, output: str | None, code: str) -> None:
        """`output` is that of a run that failed for good, or None for a pass. `code` is how the rest would end."""
        if output is None:
            self._passed.add(key)
            return
        self._failures[alike := (key, failure_signature(output))] += 1
        if self._failures[alike] >= SAME_FAILURES:
            self._verdicts[key] = code

    def verdict(self, key: Hashable) -> str | None:
        """The error code for a run that is not worth starting, since its check is broken."""
        return None if key in self._passed else self._verdicts.get(key)


def last_name(path: str) -> str:
    return path.rstrip("/.").rpartition("/")[2]


def names(text: str, name: str) -> bool:
    return re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text, re.IGNORECASE) is not None
