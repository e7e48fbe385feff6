"""A host is one folder and one row."""

import ast
import re
from pathlib import Path

import pytest

import tierdown
from tierdown.hosts.protocol import load_host
from tierdown.hosts.table import HOSTS, load

SOURCE = Path(tierdown.__file__).parent


@pytest.mark.parametrize("name", HOSTS)
def test_each_row_has_its_folder(name):
    assert type(load_host(name)).__module__ == f"tierdown.hosts.{HOSTS[name].folder}.host"
    assert not HOSTS[name].has_hook or load(name, "hook").answer({"hook_event_name": "Unknown"}) is None


def test_the_rules_name_no_host():
    """`claude` alone is also a family of models, and `opencode` a provider."""
    named = re.compile(r"claude[ _]|codex|(?-i:OpenCode)", re.IGNORECASE)
    assert [path.name for path in SOURCE.glob("decide/*.py") if named.search(path.read_text())] == []


def test_no_shared_code_branches_on_a_host_or_imports_one():
    words = {word for name, row in HOSTS.items() for word in (name, row.folder)}
    commands = (SOURCE / f"cli/{name}.py" for name in ("hook", "install", "doctor", "mcp"))
    for path in (*SOURCE.glob("hosts/*.py"), *SOURCE.glob("hosts/mcp/*.py"), *commands):
        found = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant):
                found.add(node.value)
            elif isinstance(node, ast.ImportFrom):
                found.update(node.module.split("."), (alias.name for alias in node.names))
        assert path.name == "table.py" or not found & words, path
