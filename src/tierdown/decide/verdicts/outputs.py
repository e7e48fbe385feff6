"""What the output of a command that names no tests can tell: whether it ran any, and whether it fails as it did.

Such a command counts as one test, so a regression can hide behind an old failure. A difference in its output is
harmless if it is a timing or the like, a new pass, or a failure that the command's own counts show to be gone. Any
other may be a regression.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from tierdown.decide.verdicts.checking import failure_signature, last_name

_GOOD = r"pass(?:ing|ed)?|tests?(?: run)?|examples?|specs?|runs?|assertions?|items?|total"
_BAD = r"fail(?:ing|ed|ures?)|errors?|problems?|warnings?|skip(?:ped|s)|pending"
# A count starts its line or follows one of these, so that "case 3 failed" is none.
_BEFORE_A_COUNT = r"(?:^|(?<=[,;|(=\]] )|(?<=\()|(?<=\bfound )|(?<=\bran )|(?<=\bcollected ))"
_COUNTS = (
    rf"{_BEFORE_A_COUNT}(?P<number>\d{{1,9}}) (?:(?:test|example|spec)s? )?(?P<word>{_BAD})\b",
    rf"{_BEFORE_A_COUNT}(?P<number>\d{{1,9}}) (?P<word>{_GOOD})(?: passed)?(?=$|[,;.)]| in\b| \(| =)",
    rf"{_BEFORE_A_COUNT}(?P<word>{_BAD}|{_GOOD}): ?(?P<number>\d{{1,9}})\b",
)
_PROGRESS = r"(?:\S+\.\w+ )?([.fesx*]+)(?: \[ ?\d+%\])?"  # a mark for each test, and a dot for a pass
_BY_CHANCE = r"\bseed\W{0,3}\d+|\(node:\d+\)|\b[\d.]{1,20} \w+/s\b|^\d+\) |(?<=^ok )\d+| ?\(\)$"
_IN_A_TALLY = ("passing", "passed", "failing", "test", "tests run", "example", "spec", "run")
_TALLY_LINES = 500  # a table of coverage may follow it
_LONGEST_LINE = 2000  # of which more is compared as it stands


class _Lines(NamedTuple):
    shapes: defaultdict[str, list[str]]  # the lines, by what is left of each without its counts and chance parts
    counts: Counter[str]  # by the word for what is counted
    with_counts: list[str]


def has_a_tally(output: str) -> bool:
    """Whether a command ends with a count of its tests, or a word on a whole package, as nearly every runner does."""
    last_lines = output.splitlines()[-_TALLY_LINES:]
    counts = _read(Counter(last_lines), ()).counts
    has_counted = any(counts[word] for word in _IN_A_TALLY)
    return has_counted or any(re.match(r"ok\s+\D|Result: |\d+% tests passed", line) for line in last_lines)


def difference(before: str, after: str, changed: Collection[str]) -> list[str]:
    """The lines that may show a regression, marked as in a diff. `changed` are the child's files."""
    earlier = Counter(before.splitlines())
    later = Counter(after.splitlines())
    names = {last_name(path) for path in changed}
    old = _read(earlier - later, names)
    new = _read(later - earlier, names)
    bad = [word for word in {*old.counts, *new.counts} if re.match(r"fail|error|problem|warning|skip|pending", word)]
    good = [word for word in old.counts if word not in bad]
    lost = _only_in(old, new)
    if any(new.counts[word] < old.counts[word] for word in bad):
        lost = [line for line in lost if _is_a_pass(line)]  # the rest told of the failures that are gone
    added = [line for line in _only_in(new, old) if not _is_a_pass(line)]
    has_more_failures = any(new.counts[word] > old.counts[word] for word in bad)
    if has_more_failures or any(new.counts[word] < old.counts[word] for word in good):
        lost = [*old.with_counts, *lost]
        added = [*new.with_counts, *added]
    return [*dict.fromkeys(f"+ {line.strip()}" for line in added), *dict.fromkeys(f"- {line.strip()}" for line in lost)]


def _read(lines: Counter[str], changed_names: Collection[str]) -> _Lines:
    found = _Lines(defaultdict(list), Counter(), [])
    for line in lines.elements():
        shape = line
        if len(line) <= _LONGEST_LINE:
            shape, counts = _without_counts(_without_chance(line, changed_names))
            found.counts.update(counts)
            if counts:
                found.with_counts.append(line)
        if shape:
            found.shapes[shape].append(line)
    return found


def _without_chance(line: str, changed_names: Collection[str]) -> str:
    if any(word in changed_names for word in re.findall(r"[\w.-]+", line)):  # an edit has moved that file's lines
        line = re.sub(r":\d+|\bline \d+", "", line)
    return re.sub(_BY_CHANCE, "", failure_signature(line).lower()).strip()


def _without_counts(line: str) -> tuple[str, Counter[str]]:
    counts: Counter[str] = Counter()
    if progress := re.fullmatch(_PROGRESS, line):
        marks = progress[1]
        return "", Counter({"pass marks": marks.count("."), "failure marks": len(marks) - marks.count(".")})

    def take(count: re.Match[str]) -> str:
        word = count["word"].removesuffix("s")
        counts[word] += int(count["number"])
        return f"<{word}>"

    for pattern in _COUNTS:
        line = re.sub(pattern, take, line)
    return line, counts


def _only_in(these: _Lines, others: _Lines) -> list[str]:
    return [line for shape, lines in these.shapes.items() for line in lines[len(others.shapes.get(shape, ())) :]]


def _is_a_pass(line: str) -> bool:
    words = failure_signature(line[:_LONGEST_LINE]).lower()
    if words.startswith(("✓", "✔", "√")):
        return True
    says_so = re.search(r"^\W*(?:ok|pass(?:ed)?)\b|\b(?:ok|pass(?:ed)?)\W*$", words)
    return says_so is not None and not re.search(r"\b(?:not|no|0)\b|n't|fail|error", words)
