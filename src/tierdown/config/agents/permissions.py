"""The hosts' tool lists, deny lists and permission rules, as tools to grant and tools to withhold.

Each function raises ValueError with the end of a sentence that starts with the field's name.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tierdown.config.agents.notices import Notice, caution
from tierdown.config.agents.spelling import fold
from tierdown.config.agents.vocabulary import TOOL_NAMES
from tierdown.decide.grants import delegates

MAX_TOOLS = 500  # that one file names

_READING = ("read", "grep", "find", "ls")
_EDITING = ("edit", "write")
_WHOLE = ("*", "**", "**/*")


class Rule(NamedTuple):
    tool: str
    pattern: str
    effect: str


def flag(value: Any) -> bool:
    word = str(value).strip().lower() if isinstance(value, str | bool) else ""
    if word not in ("true", "yes", "on", "false", "no", "off"):
        raise ValueError("must be true or false")
    return word in ("true", "yes", "on")


def names(value: Any) -> list[str]:
    """The names in a list or in a string with commas or spaces. `Bash(git diff, git log)` is one name."""
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise ValueError("must be a list of names, or names with commas between them")
    return [name for item in items for name in _words(item)]


def _words(text: str) -> Iterator[str]:
    word: list[str] = []
    depth = 0
    # A space before a bracket must not part a tool from the pattern that limits it.
    for character in " ".join(text.split()).replace(" (", "(") + ",":
        depth += (character == "(") - (character == ")")
        if depth == 0 and character in ", ;":
            if name := "".join(word).strip("\"'`"):
                yield name
            word = []
        else:
            word.append(character)
    if depth:
        raise ValueError("has a bracket without its partner")


def is_pattern(tool: str) -> bool:
    return "*" in tool or "?" in tool


def _split(entry: str) -> tuple[str, bool]:
    """The tool's name, and whether a pattern limits it."""
    tool, bracket, pattern = entry.partition("(")
    return TOOL_NAMES.get(fold(tool), tool), bool(bracket) and pattern.rstrip(")").strip() not in _WHOLE


class Permissions:
    """What one file says about tools."""

    def __init__(self, warnings: list[Notice]) -> None:
        self.granted: list[str] | None = None  # None until the file gives a list
        self.denied: list[str] = []  # names, or patterns over names
        self.read_only = False
        self.deny_read: list[str] = []  # globs of paths
        self.protect: list[str] = []
        self._warnings = warnings
        self._named = 0

    def _count(self, entries: int) -> None:
        self._named += entries
        if self._named > MAX_TOOLS:
            raise ValueError(f"names more than {MAX_TOOLS} tools")

    def grant_only(self, entries: list[str]) -> None:
        self._count(len(entries))
        tools = []
        for entry in entries:
            tool, limited = _split(entry)
            if delegates(tool):
                self._warnings.append(Notice(f"{tool} is withheld: a child cannot delegate."))
            elif limited:
                self._warnings.append(caution(f"{entry} is withheld: tierdown cannot enforce a pattern."))
            else:
                self._check_known(tool)
                tools.append(tool)
        # Of two lists in one file, each limits the other.
        self.granted = [tool for tool in dict.fromkeys(tools) if self.granted is None or tool in self.granted]

    def deny(self, entries: list[str]) -> None:
        self._count(len(entries))
        for entry in entries:
            tool, limited = _split(entry)
            if limited:
                self._deny_path(tool, entry.partition("(")[2].removesuffix(")").strip(), entry)
            elif not delegates(tool):
                self._check_known(tool)
                # `mcp__server` stands for all of that server's tools.
                self.denied.append(f"{tool}*" if tool.startswith("mcp__") else tool)

    def _deny_path(self, tool: str, glob: str, rule: str) -> None:
        """Enforce a denial of some paths. Any other pattern, such as a command's, costs the whole tool."""
        from tierdown.base.path_rules import from_claude_code  # here, since most agents have no rule

        if tool in _READING:
            self.deny_read.append(from_claude_code(glob))
        elif tool in _EDITING:
            self.protect.append(from_claude_code(glob))
        else:
            self.withhold(tool, rule)

    def withhold(self, tool: str, rule: str) -> None:
        """Deny `tool` for a rule that tierdown cannot enforce. One on editing covers writing too, as in the hosts."""
        if not delegates(tool):
            self._count(0 if tool in self.denied else 1)
            self.denied.extend(_EDITING if tool == "edit" else (tool,))
            subject = {"*": "every tool is", "edit": "edit and write are"}.get(tool, f"{tool} is")
            self._warnings.append(caution(f"{subject} withheld: tierdown cannot enforce {rule}."))

    def switches(self, table: dict[str, Any]) -> None:
        """OpenCode's `tools` map. A tool that it leaves out stays on, and `edit` and `write` go together."""
        try:
            on = {tool: flag(value) for tool, value in table.items()}
        except ValueError:
            raise ValueError("must give each tool true or false") from None
        named = {_split(tool)[0] for tool in on}
        for one, other in (_EDITING, _EDITING[::-1]):
            if other not in named and any(_split(tool)[0] == one and not value for tool, value in on.items()):
                on[other] = False
        self._apply([Rule(tool, "*", "allow" if value else "deny") for tool, value in on.items()])

    def rules(self, value: Any) -> None:
        """OpenCode's `permission` map and `permissions` list, or lists under `deny` and `ask` as in Claude Code."""
        if isinstance(value, dict) and value and set(value) <= {"allow", "deny", "ask"}:
            self.deny(names(value.get("deny", [])))
            for entry in names(value.get("ask", [])):
                self.withhold(_split(entry)[0], "`ask`")
            for entry in names(value.get("allow", [])):
                if _split(entry)[1]:
                    self.withhold(_split(entry)[0], entry)
            return
        rules = []
        for rule in rules_in(value):
            if not all(isinstance(part, str) for part in rule) or rule.effect.lower() not in ("allow", "ask", "deny"):
                raise ValueError("must give each tool allow, ask or deny")
            rules.append(rule._replace(effect=rule.effect.lower()))
            if fold(rule.tool) == "edit" and rule.pattern in _WHOLE and rules[-1].effect != "ask":
                rules.append(rules[-1]._replace(tool="write"))
        self._apply(rules)

    def _apply(self, rules: list[Rule]) -> None:
        """Apply rules in order. Unlike in OpenCode, only a denial of `*` can be undone, which never grants more."""
        allowed: list[str] | None = None
        for name, pattern, effect in rules:
            tool, limited = _split(name)
            if fold(tool) == "externaldirectory":
                if effect != "allow":  # the file tools stay inside the workspace in any case
                    self.withhold("bash", "external_directory on a shell")
            elif tool == "read" and effect == "deny" and not limited and pattern not in _WHOLE:
                self.deny_read.append(pattern)
            elif limited or pattern not in _WHOLE:
                self.withhold(tool, "a path or command pattern")
            elif tool == "*":
                allowed = allowed if effect == "allow" else []
                if effect == "ask":
                    self._warnings.append(
                        caution("tools that are not allowed by name are withheld: tierdown cannot `ask`.")
                    )
            elif effect == "ask":
                self.withhold(tool, "`ask`")
            elif effect == "deny":
                self.deny([tool])
            elif allowed is not None:
                allowed.append(tool)
            else:
                self._already_inherited(tool)
        if allowed is not None:
            self.grant_only(allowed)

    def _already_inherited(self, tool: str) -> None:
        if delegates(tool):
            self._warnings.append(Notice(f"{tool} is withheld: a child cannot delegate."))
        elif tool in ("web_search", "git"):
            self._warnings.append(
                Notice(f"allowing {tool} has no effect unless the parent has it. List it under `tools`.")
            )
        else:
            self._check_known(tool)

    def _check_known(self, tool: str) -> None:
        if tool not in TOOL_NAMES.values():
            self._warnings.append(
                Notice(f"{tool} is an unknown tool; only a Pi host that has it can grant it.", "unknown_tool", tool)
            )


def rules_in(value: Any) -> Iterator[Rule]:
    """The rules in order, from any of OpenCode's forms: a list, a table by tool, or one effect for everything."""
    if isinstance(value, list):
        for item in value:
            rule: dict[str, Any] = item if isinstance(item, dict) else {}
            yield Rule(rule.get("action", "*"), rule.get("resource", "*"), rule.get("effect", ""))
    elif isinstance(value, dict):
        for tool, effects in value.items():
            for pattern, effect in effects.items() if isinstance(effects, dict) else [("*", effects)]:
                yield Rule(tool, pattern, effect)
    else:
        yield Rule("*", "*", value)
