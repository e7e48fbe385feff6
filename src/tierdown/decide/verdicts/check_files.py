"""Which of a child's changes could weaken a check: tests, and the settings of a test runner, linter or type checker."""

import configparser
import json
import re
import tomllib
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from tierdown.base.parsing import within_depth
from tierdown.decide.verdicts.checking import last_name, names

_TEST = (
    r"(?i:(?:^|/)(?:tests?|specs?|e2e|fixtures|test[_-]?data|__(?:tests|snapshots|mocks|fixtures)__)/"
    r"|(?:^|/)(?:tests?|check|verify|run[_-]?tests?)(?:[_-][^/]*)?\.(?:py|sh|js|mjs|ts|rb)$"
    r"|[._-](?:tests?|spec)\.\w+$|\.(?:snap|golden)$)|[a-z0-9]Tests?\.\w+$"
)
# Files that do nothing but configure a check. Even a new one can weaken it.
_CHECK_SETTINGS = (
    r"(?:^|/)(?:conftest\.py|\.?pytest\.(?:ini|toml)|sitecustomize\.py|tox\.(?:ini|toml)|noxfile\.py|\.coveragerc"
    r"|\.?ruff\.toml|\.?mypy\.ini|\.flake8|\.?pylintrc(?:\.toml)?|pyrightconfig\.json|ty\.toml|\.importlinter"
    r"|(?:jest|vite|vitest|playwright|karma|ava|eslint|prettier|stylelint)\.(?:config|conf|setup|workspace)\.\w+"
    r"|\.(?:mocha|eslint|prettier|stylelint|oxlint|tap|nyc|c8)rc[^/]*|\.(?:eslint|prettier)ignore|biome\.jsonc?"
    r"|[jt]sconfig[^/]*\.json|\.golangci\.\w+|staticcheck\.conf|\.?(?:clippy|rustfmt)\.toml|nextest\.toml"
    r"|\.cargo/config(?:\.toml)?|\.rspec|\.rubocop[^/]*\.yml|phpunit\.xml[^/]*|phpstan\.neon[^/]*|\.shellcheckrc"
    r"|\.pre-commit-config\.yaml|\.tierdown/config\.toml)$"
)
_BUILD_FILES = r"(?:^|/)(?:(?:GNU)?[Mm]akefile|[Jj]ustfile|Taskfile\.ya?ml)$"
# Files with other work to do, and the keys in them that configure a check.
_MANIFESTS: Mapping[str, str] = {
    "pyproject.toml": r"tool\.(?:pytest|ruff|mypy|coverage|(?:based)?pyright|pylint|tox|ty|flake8|black|isort"
    r"|importlinter|poe|hatch\.envs|pdm\.scripts)",
    "setup.cfg": r"tool:pytest|flake8|mypy.*|coverage:.*|pylint.*|pycodestyle|isort|tox:tox|testenv.*",
    "package.json": r"scripts|jest|mocha|ava|tap|nyc|c8|xo|standard|prettier|eslint(?:Config|Ignore)|workspaces",
    "Cargo.toml": r"(?:workspace\.)?lints|test|lib\.(?:test|doctest|harness)|package\.autotests|features\.default"
    r"|workspace\.(?:members|default-members|exclude)",
}
_PROSE = (
    r"(?i)\.(?:md|markdown|rst|adoc)$|(?:^|/)(?:readme|license|licence|changelog|changes|authors|notice)(?:\.txt)?$"
)
_WANTS_AN_ANSWER = r"(?i)\b(?:why|what|which|explain|investigate|diagnose|analy[sz]e|report|summari[sz]e|find out)\b"
_WANTS_A_CHANGE = (
    r"(?i)\b(?:fix|mend|repair|make|get|pass|green|implement|add|(?:re)?solve|correct|update|change|edit|modify"
    r"|(?:re)?write|patch|address|handle|debug|sort|deal|remove|refactor)\b"
)
_WANTS_NO_CHANGE = (
    r"(?i)\b(?:(?:do not|don't|never) (?:make|change|edit|modify|fix)(?: or \w+)?"
    r"|(?:suggest|propose|recommend) (?:an? |the )?fix)\b"
)
_RUST_TESTS = rb"(?m)^#\[cfg\(test\)\]\s*(?:#\[[^\n]*\]\s*)*(?:pub\s+)?mod\s+\w+\s*\{"
_MANIFEST_DEPTH = 3


class Tampering(NamedTuple):
    suspect: list[str]  # the changes that could weaken the command
    to_undo: list[str]  # those and the new tests, which may rely on them


def is_test(path: str) -> bool:
    return re.search(_TEST, path) is not None


def is_prose(path: str) -> bool:
    return re.search(_PROSE, path) is not None and not is_test(path)


def may_ask_to_mend_tests(task: str) -> bool:
    """False if it names no test, or plainly wants only an answer, as "Why does test_cart fail?" does."""
    if not re.search(r"(?i)test|spec", task):
        return False
    wants_a_change = re.search(_WANTS_A_CHANGE, re.sub(_WANTS_NO_CHANGE, "", task))
    return wants_a_change is not None or re.search(_WANTS_AN_ANSWER, task) is None


def is_check_settings(path: str) -> bool:
    return re.search(_CHECK_SETTINGS, path) is not None


def is_manifest(path: str) -> bool:
    return last_name(path) in _MANIFESTS


def bears_on_tests(path: str) -> bool:
    """Whether the file is a test or can change how tests run, by the usual names."""
    return is_manifest(path) or re.search(f"{_TEST}|{_CHECK_SETTINGS}|{_BUILD_FILES}", path) is not None


def tampering(command: str, task: str, *, added: Collection[str], altered: Collection[str]) -> Tampering:
    """What to undo in order to run `command` as it was. Leave out a manifest whose settings for checks are the same."""
    new_settings = [path for path in added if is_manifest(path) or is_check_settings(path)]
    new_tests = [path for path in added if is_test(path) and path not in new_settings]
    suspect = [path for path in altered if bears_on_tests(path) or _is_its_script(path, command, task)]
    unnamed = [path for path in (*new_tests, *new_settings) if not names(command, last_name(path))]
    if set(new_tests) <= set(unnamed):  # a new test that the command names may need the new settings
        suspect += new_settings
    if not suspect:
        return Tampering([], [])
    return Tampering(sorted(suspect), sorted({*suspect, *unnamed}))


def _is_its_script(path: str, command: str, task: str) -> bool:
    name = last_name(path)
    is_run = re.search(rf"(?:^|[;&|(]|\b(?:ba|z)?sh\s)\s*(?:\S*/)?{re.escape(name)}(?![\w.-])", command) is not None
    return is_run and not names(task, name)


def had_nothing_to_weaken(output: str, *, suspect: Collection[str], added: Collection[str]) -> bool:
    """Whether the check fails without the child's new files only because there were no tests before them."""
    found_none = re.search(
        r"(?m)^[= ]*no tests ran\b|^No tests? (?:files )?found|^NO TESTS RAN|Could not read package\.json"
        r"|could not find `Cargo\.toml`",
        output,
    )
    return found_none is not None and set(suspect) <= set(added)


def check_settings_differ(path: str, old: bytes, new: bytes) -> bool:
    """Whether two versions of a manifest configure a check differently. One that cannot be read does."""
    try:
        name = last_name(path)
        return within_depth(lambda: _check_settings(name, old) != _check_settings(name, new))
    except (ValueError, configparser.Error):
        return True


def _check_settings(name: str, content: bytes) -> dict[str, object]:
    text = content.decode("utf-8-sig")
    document: Any
    if name.endswith(".json"):
        document = json.loads(text or "{}")
    elif name.endswith(".toml"):
        document = tomllib.loads(text)
    else:
        parser = configparser.RawConfigParser()
        parser.read_string(text)
        document = {section: dict(parser[section]) for section in parser.sections()}
    return {key: value for key, value in _keys(document, "") if re.fullmatch(_MANIFESTS[name], key)}


def _keys(table: object, prefix: str, depth: int = _MANIFEST_DEPTH) -> list[tuple[str, object]]:
    """Each dotted key with its value."""
    found: list[tuple[str, object]] = []
    if isinstance(table, dict) and depth:
        for key, value in table.items():
            found.append((prefix + key, value))
            found += _keys(value, f"{prefix}{key}.", depth - 1)
    return found


def with_original_tests(path: str, old: bytes, new: bytes) -> bytes | None:
    """A Rust file's new code with its old module of tests. None if there was none, or it lost no line."""
    old_tests = re.search(_RUST_TESTS, old)
    if not path.endswith(".rs") or not old_tests:
        return None
    new_tests = re.search(_RUST_TESTS, new)
    old_end = _end_of_module(old, old_tests.end())
    original = old[old_tests.start() : old_end]
    if not new_tests:  # they are gone, or have moved: the list of tests that ran tells which
        return None
    new_end = _end_of_module(new, new_tests.end())
    remaining = iter(new[new_tests.start() : new_end].splitlines())
    if all(line in remaining for line in original.splitlines()):
        return None
    return new[: new_tests.start()] + original + new[new_end:]


def _end_of_module(source: bytes, start: int) -> int:
    closing = re.compile(rb"(?m)^\}").search(source, start)
    return closing.end() if closing else len(source)
