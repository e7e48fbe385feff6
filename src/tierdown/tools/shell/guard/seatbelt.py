"""Enforces bounds with Seatbelt, through the `sandbox-exec` that is part of macOS.

In a profile, the last rule that matches decides. Paths are passed as parameters, so none needs quoting.
"""

from pathlib import Path

from tierdown.base.confinement import Reach
from tierdown.tools.shell.guard import seatbelt_log
from tierdown.tools.shell.guard.bounds import Access, Bounds

PROGRAM = "/usr/bin/sandbox-exec"
_START = ("(version 1)", "(allow default)", "(deny file-write*)", '(allow file-write* (subpath "/dev"))')
_RULES: dict[Access, tuple[str, ...]] = {
    "write": ("allow file-read-data file-write*",),
    "scratch": ("allow file-read-data", "deny file-write*"),
    "read": ("allow file-read-data", "deny file-write*"),
    "none": ("deny file-read-data file-write*",),
}


class Seatbelt:
    name = "Seatbelt"
    hides_in_project = True
    has_stand_ins = False
    write_refusal = "operation not permitted|eperm"

    def restriction(self, bounds: Bounds) -> None:
        return None

    def logged_reach(self, bounds: Bounds, since: float) -> Reach:
        return seatbelt_log.reach(bounds, self.wrapper(bounds), since)

    def variables(self, *, is_strict: bool) -> dict[str, str]:
        return {}

    def can_write(self, bounds: Bounds, path: Path) -> bool:
        return bounds.access(path) == "write"

    def entry(self, bounds: Bounds) -> list[str]:
        return self.wrapper(bounds)

    def wrapper(self, bounds: Bounds) -> list[str]:
        profile = [*_START]
        parameters: list[str] = []

        def parameter(path: Path) -> str:
            name = f"PATH_{len(parameters) // 2}"
            parameters.extend(("-D", f"{name}={path}"))
            return f'(param "{name}")'

        for path, access in bounds.outermost_first():
            named = parameter(path)
            profile += [f"({rule} (subpath {named}))" for rule in _RULES[access]]
        if not bounds.network:
            profile.append("(deny network*)")
        profile += seatbelt_log.reporting_rules(bounds, parameter)
        for socket in bounds.sockets:
            profile.append(f"(deny network-outbound (remote unix-socket (path-literal {parameter(socket)})))")
        return [PROGRAM, "-p", "\n".join(profile), *parameters, "--"]
