"""tierdown's server in Codex's config.toml, with the rest of the file and its comments kept."""

import os
import sys
from pathlib import Path
from typing import Any

import tomlkit

from tierdown.config.hook_files import MODULE
from tierdown.config.values import parse_toml
from tierdown.errors import ConfigError

# Codex clears a server's environment but for these. They are names: no value is written.
_PASSED_ON = ["OPENAI_API_KEY", "CODEX_HOME", "TIERDOWN_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"]


def with_server(path: Path, text: str) -> str:
    """Flags and keys that the user has added to the entry stay."""
    servers = _servers(path, text)
    flags = _flags(servers["tierdown"]) if "tierdown" in servers else []
    if flags is None:
        raise ConfigError("bad_host_file", f"{path} has another server named tierdown. Rename it, then try again.")
    wanted = {"command": sys.executable, "args": [*MODULE, "mcp", *flags]}
    if "tierdown" in servers and wanted.items() <= servers["tierdown"].items():
        return text
    document = _document(text)
    if "tierdown" in servers:
        document["mcp_servers"]["tierdown"].update(wanted)
    else:
        table = document.setdefault("mcp_servers", tomlkit.table(is_super_table=True))
        table["tierdown"] = {**wanted, "env_vars": _PASSED_ON}
    return _dumped(path, document, text)


def without_server(path: Path, text: str) -> str:
    if "tierdown" not in text or _flags(_servers(path, text).get("tierdown")) is None:
        return text
    document = _document(text)
    del document["mcp_servers"]["tierdown"]
    return _dumped(path, document, text)


def _servers(path: Path, text: str) -> dict[str, Any]:
    servers = parse_toml(text.removeprefix("\ufeff"), str(path)).get("mcp_servers", {})
    if not isinstance(servers, dict):
        raise ConfigError("bad_host_file", f"{path} has an mcp_servers that is not a table. Correct it.")
    return servers


def _flags(server: object) -> list[str] | None:
    """What follows `tierdown mcp`; None if that is not what it runs."""
    if not isinstance(server, dict) or not isinstance(server.get("args"), list):
        return None
    words = [str(word) for word in (server.get("command"), *server["args"])]
    at = words.index("mcp") if "mcp" in words else 0
    return words[at + 1 :] if at and os.path.basename(words[at - 1]) == "tierdown" else None


def _document(text: str) -> Any:
    return tomlkit.parse(text.removeprefix("\ufeff"))


def _dumped(path: Path, document: Any, before: str) -> str:
    """Checked, since a table can be written in ways that do not take a new entry."""
    text = tomlkit.dumps(document)
    if not before.replace("\r", "").endswith("\n\n") and text.strip():  # the blank line that set the entry apart
        text = text.rstrip("\r\n") + "\n"
    if "\r\n" in before:
        text = text.replace("\r\n", "\n").replace("\n", "\r\n")
    try:
        intact = _others(text) == _others(before.removeprefix("\ufeff"))
    except ConfigError:
        intact = False
    if not intact:
        raise ConfigError(
            "bad_host_file", f"{path} cannot be edited safely. Use `codex mcp add` or `codex mcp remove`."
        )
    return "\ufeff" * before.startswith("\ufeff") + text


def _others(text: str) -> tuple[dict[str, Any], dict[str, Any]]:
    rest = parse_toml(text, "")
    servers = rest.pop("mcp_servers", {})
    servers.pop("tierdown", None)
    return rest, servers
