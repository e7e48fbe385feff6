from pathlib import Path

import pytest

from tierdown.config.agents.lookup import describe_agent
from tierdown.config.places import locate


@pytest.fixture
def put(workspace, home):
    """Write a file in the project; `~/` is the user's home folder and `@/` is tierdown's."""
    (workspace / ".git").mkdir()

    def write(name, content):
        root = {"~/": Path.home(), "@/": home}.get(name[:2])
        path = root / name[2:] if root else workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def load(put):
    """Write an agent's fields in a dialect's project folder, and describe it."""

    def write(dialect, fields, name="mine"):
        if dialect == "codex":
            put(f".codex/agents/{name}.toml", fields)
        else:
            put(f".{dialect}/agents/{name}.md", f"---\n{fields}\n---\nPrompt.\n")
        return describe_agent(locate(), name)

    return write
