"""What Codex's own files say about its subagents, and which models it takes."""

import json
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tierdown.base.parsing import parse_json
from tierdown.base.token_estimates import IMAGE_TOKENS, estimate_tokens
from tierdown.config.agents.folders import user_homes
from tierdown.config.agents.host_agents import HostAgent, host_agent
from tierdown.config.files import MEGABYTE, read_json_object, read_text
from tierdown.config.memo import Memo, stamp_of
from tierdown.config.places import Places
from tierdown.config.values import read_toml
from tierdown.decide.hosts import EFFORTS, Named, Offer, host_model
from tierdown.decide.models.catalogue import Catalogue
from tierdown.decide.models.ladders import Ladders
from tierdown.decide.models.levels import supported_levels
from tierdown.errors import ConfigError
from tierdown.hosts.history.transcripts import latest_entries, lines_backwards

PROVIDER = "openai"
_SNAPSHOT = "openai-codex"  # the catalogue's provider that lists Codex's models
_IMAGE = re.compile(r"data:image/[\w.+-]+;base64,[\w+/=]+")
_MAX_LIST = 64 * MEGABYTE
_ASK_SECONDS = 5
_DAY = 86_400


class CodexModel(NamedTuple):
    slug: str
    levels: tuple[str, ...]
    default: str | None
    listed: bool  # Codex keeps some models from its users' choice


def home(places: Places) -> Path:
    return Path(dict(user_homes(places))["codex"])


class Config:
    """Codex's config.toml files. ConfigError if one is broken. Without `remember`, nothing is written."""

    def __init__(self, places: Places, *, remember: bool = True) -> None:
        self._places = places
        self._remember = remember
        paths = [*(folder / ".codex/config.toml" for folder in places.projects), home(places) / "config.toml"]
        self.files = {path: read_toml(path) for path in paths if path.exists()}  # highest precedence first

    def find(self, *keys: str) -> tuple[Any, Path] | None:
        for path, document in self.files.items():
            value: Any = document
            for key in keys:
                value = value.get(key) if isinstance(value, dict) else None
            if value is not None:
                return value, path
        return None

    def named(self, *keys: str) -> Named | None:
        found = self.find(*keys)
        return Named(str(found[0]), f"{keys[-1]} in {found[1]}") if found and found[0] != "" else None

    def path(self, *keys: str) -> Path | None:
        """A path is relative to the file that holds it."""
        found = self.find(*keys)
        return found and found[1].parent / os.path.expanduser(str(found[0]))

    def hook_files(self) -> dict[Path, dict[str, Any]]:
        """The files that may hold hooks: these, each `hooks.json`, and that of each plugin that is turned on."""
        folders = [home(self._places), *(project / ".codex" for project in self._places.projects)]
        plugins = (self.find("plugins") or [None])[0]
        for key, plugin in plugins.items() if isinstance(plugins, dict) else ():
            name, _, marketplace = key.partition("@")
            if isinstance(plugin, dict) and plugin.get("enabled") is not False:
                folders += (home(self._places) / "plugins/cache" / marketplace / name).glob("*/hooks")
        return self.files | {folder / "hooks.json": read_json_object(folder / "hooks.json") for folder in folders}

    def agent_file(self, name: str) -> HostAgent | None:
        if path := self.path("agents", name, "config_file"):
            role = read_toml(path)
            return HostAgent(str(path), role.get("model") or None, role.get("model_reasoning_effort") or None)
        return host_agent(self._places, "codex", name)

    def models(self) -> list[CodexModel] | None:
        """The list that Codex goes by: the user's, else the account's, else its own. None if it cannot be had."""
        if chosen := self.path("model_catalog_json"):
            return self._remembered(chosen, "", lambda: read_text(chosen, _MAX_LIST))
        fetched = home(self._places) / "models_cache.json"
        provider = self.find("model_provider")
        if (provider is None or provider[0] == "openai") and (
            found := self._remembered(fetched, "", lambda: read_text(fetched, _MAX_LIST))
        ):
            return found
        program = executable()
        # A version manager's shim stays the same through an upgrade, so it is asked again each day.
        return self._remembered(program, str(int(time.time() // _DAY)), lambda: _ask(program)) if program else None

    def _remembered(self, source: Path, period: str, read: Callable[[], str]) -> list[CodexModel] | None:
        """The models in `source`, from the cache: asking for them takes longer than all the rest of a hook."""
        if not source.is_file():
            return None
        stamp = f"{stamp_of(source.stat())} {period}"
        memo = Memo(self._places.cache, f"codex models {source}")
        if (rows := memo.get(str(source), stamp)) is None:
            try:
                rows = memo.put(str(source), stamp, _parse(read()))
            except (ConfigError, OSError):  # it may pass, so it is not remembered
                return None
            except (ValueError, LookupError, TypeError, AttributeError):
                rows = memo.put(str(source), stamp, list[CodexModel]())
            if self._remember:
                memo.save()
        return [CodexModel(slug, tuple(levels), default, listed) for slug, levels, default, listed in rows] or None


def make_offer(parent: str, listed: list[CodexModel] | None, snapshot: Catalogue, ladders: Ladders) -> Offer:
    """What Codex can be told to run. It takes no level at all for a model that it does not list."""
    listed = listed or [  # the catalogue stands in for Codex's own list, but knows no default efforts
        CodexModel(model.id, tuple(level for level in supported_levels(model) if level in EFFORTS), None, listed=True)
        for model in snapshot.providers.get(_SNAPSHOT, {}).values()
    ]
    levels = {model.slug: model.levels for model in listed}
    models = {slug: host_model(PROVIDER, slug, snapshot, accepted) for slug, accepted in levels.items()}
    barred = {model.slug: "is hidden in Codex" for model in listed if not model.listed}
    own = models.get(parent) or host_model(PROVIDER, parent, snapshot)
    return Offer(provider=PROVIDER, models=models, parent=own, ladders=ladders, barred=barred, levels=levels)


def _parse(text: str) -> list[CodexModel]:
    return [
        CodexModel(
            str(model["slug"]),
            tuple(str(level["effort"]) for level in model.get("supported_reasoning_levels") or ()),
            model.get("default_reasoning_level"),
            model.get("visibility", "list") == "list",
        )
        for model in parse_json(text)["models"]
    ]


def executable() -> Path | None:
    """The Codex that started this process, if npm installed it, else the one on PATH. Never one in the workspace."""
    package = os.environ.get("CODEX_MANAGED_PACKAGE_ROOT", "")
    found = (os.path.join(package, "bin", "codex.js"), *(os.path.join(each, "codex") for each in os.get_exec_path()))
    runnable = (path for path in found if os.path.isabs(path) and os.path.isfile(path) and os.access(path, os.X_OK))
    return next(map(Path, runnable), None)


def _ask(program: Path) -> str:
    """Codex's own list of models. `--bundled` makes no network call."""
    import subprocess

    try:
        return subprocess.run(
            [program, "debug", "models", "--bundled"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=_ASK_SECONDS,
        ).stdout
    except subprocess.TimeoutExpired:
        raise TimeoutError from None


def transcript_effort(path: str) -> str | None:
    """The latest turn's effort. None where the model's default applies; LookupError where no turn is found."""
    for entry in latest_entries(path, "turn_context"):
        if isinstance(turn := entry.get("payload"), dict):
            return effort if isinstance(effort := turn.get("effort"), str) else None
    raise LookupError(path)


def conversation_tokens(path: str) -> int:
    """The size of the conversation so far: the latest call's count, and an estimate of what has been added since.

    A hook can run before Codex has recorded the very call that it is about.
    """
    added = 0
    for line in lines_backwards(path):
        try:
            entry = parse_json(line)
            if (counted := _counted_tokens(entry)) is not None:
                return counted + added
            if entry["type"] in ("response_item", "compacted"):
                text, images = _IMAGE.subn("", json.dumps(entry["payload"], ensure_ascii=False))
                added += estimate_tokens(text) + images * IMAGE_TOKENS
            if entry["type"] == "compacted":  # it stands for all that came before
                break
        except (ValueError, LookupError, TypeError, AttributeError):  # half written, or of a form not known here
            continue
    return added


def _counted_tokens(entry: dict[str, Any]) -> int | None:
    """The tokens in and out of the call that the entry records, if it records one."""
    payload = entry["payload"]
    if entry["type"] == "token_usage_record":
        used = payload["usage"]
    elif entry["type"] == "event_msg" and payload["type"] == "token_count":
        used = payload["info"]["last_token_usage"]
    else:
        return None
    return int(used["input_tokens"] + used.get("output_tokens", 0)) or None


def task_name(transcript: str) -> str | None:
    """The name that a child's parent gave it. Older models give none."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError), open(transcript, "rb") as file:
        return str(parse_json(file.readline(_MAX_LIST))["payload"]["agent_path"].rpartition("/")[2])
    return None
