"""Enforces bounds with Seatbelt, through the `sandbox-exec` that is part of macOS.

In a profile, the last rule that matches decides. Paths are passed as parameters, so none needs quoting.
"""

from pathlib import Path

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

    def variables(self, *, is_strict: bool) -> dict[str, str]:
        return {}

    def can_write(self, bounds: Bounds, path: Path) -> bool:
        return bounds.access(path) == "write"

    def entry(self, bounds: Bounds) -> list[str]:
        return self.wrapper(bounds)

    def wrapper(self, bounds: Bounds) -> list[str]:
        profile = [*_START]
        parameters = []
        for number, (path, access) in enumerate(bounds.outermost_first()):
            parameters += ["-D", f"PATH_{number}={path}"]
            profile += [f'({rule} (subpath (param "PATH_{number}")))' for rule in _RULES[access]]
        for number, socket in enumerate(bounds.sockets):
            parameters += ["-D", f"SOCKET_{number}={socket}"]
            profile.append(f'(deny network-outbound (remote unix-socket (path-literal (param "SOCKET_{number}"))))')
        profile += [f'(deny network-outbound (remote tcp "*:{port}"))' for port in bounds.closed_ports]
        if not bounds.network:
            profile.append("(deny network*)")
        return [PROGRAM, "-p", "\n".join(profile), *parameters, "--"]
