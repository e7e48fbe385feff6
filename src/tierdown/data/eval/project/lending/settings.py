"""Numbers that a branch can change."""

import os
import tomllib
from pathlib import Path

DEFAULTS = {"loan_days": 21, "max_renewals": 2, "daily_fine": 25, "fine_cap": 900, "hold_days": 7}
_PREFIX = "LEND"
_BRANCHES = Path(__file__).parent.parent / "branches.toml"


def get(name: str, branch: str = "central") -> int:
    if written := os.environ.get(f"{_PREFIX}_OPT_{name.upper()}"):
        return int(written)
    table = tomllib.loads(_BRANCHES.read_text())[branch]
    if name in table:
        return int(table[name])
    return get(name, table["inherits"]) if "inherits" in table else DEFAULTS[name]
