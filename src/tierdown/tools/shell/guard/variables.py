"""The part of the guard that paths cannot express, as environment variables and the files that they name."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from tierdown.base.logins import npm_settings_without_logins
from tierdown.base.pushes import NOWHERE, no_push_config, quoted
from tierdown.tools.shell.guard.bounds import Backend
from tierdown.tools.shell.guard.caches import pnpm_variables
from tierdown.tools.shell.guard.policy import GuardPolicy

_AGENTS = ("SSH_AUTH_SOCK", "SSH_AGENT_PID")
_GRADLE_WITHOUT_DAEMONS = "-Dorg.gradle.daemon=false -Dorg.gradle.project.kotlin.compiler.execution.strategy=in-process"
# For any repository. One that a test makes for itself can still push to a folder or to a server on loopback.
_GIT_SETTINGS = f"""
[commit]
    gpgSign = false
[tag]
    gpgSign = false
    forceSignAnnotated = false
[url "{NOWHERE}://"]
    pushInsteadOf = https://
    pushInsteadOf = ssh://
    pushInsteadOf = git@
"""


def guarded_env(env: Mapping[str, str], policy: GuardPolicy, backend: Backend, temporary: Path) -> dict[str, str]:
    """`env` for guarded commands. It writes the files that the new variables name into `temporary`."""
    guarded = {name: value for name, value in env.items() if name not in _AGENTS or policy.has_ssh}
    guarded["TMPDIR"] = str(temporary)
    top = policy.repository.top if policy.repository else policy.project
    guarded |= pnpm_variables(top, policy.confinement.home, env)
    guarded = backend.variables(is_strict=policy.confinement.strength == "strict") | guarded
    if policy.confinement.watch:  # a daemon that is running already would run the tests unwatched
        guarded["GRADLE_OPTS"] = f"{env.get('GRADLE_OPTS', '')} {_GRADLE_WITHOUT_DAEMONS}".strip()
    _add_git_settings(guarded, policy, temporary / ".gitconfig")
    for path, login in policy.hidden_logins.items():
        if login.path == ".npmrc":  # without the rest of it, npm would turn to another registry
            (temporary / ".npmrc").write_text(npm_settings_without_logins(path))
            guarded.pop("npm_config_userconfig", None)
            guarded["NPM_CONFIG_USERCONFIG"] = str(temporary / ".npmrc")
        elif login.path == ".netrc":  # some programs give up on one that they cannot read
            guarded["NETRC"] = os.devnull
    return guarded


def _add_git_settings(env: dict[str, str], policy: GuardPolicy, file: Path) -> None:
    """As `git -c` passes settings on, which git before 2.31 understands too."""
    settings = _GIT_SETTINGS
    if repository := policy.repository:
        own_file = file.with_name(".gitconfig-no-push")
        own_file.write_bytes(os.fsencode(no_push_config(repository.settings)))
        folder = re.sub(r"[*?\[\\]", r"\\\g<0>", str(repository.common_folder))
        for pattern in (folder, f"{folder}/"):  # the second is for its linked worktrees and its submodules
            settings += f"[includeIf {quoted(f'gitdir:{pattern}')}]\n\tpath = {own_file.name}\n"
    file.write_bytes(os.fsencode(settings))
    include = "'include.path=" + str(file).replace("'", r"'\''") + "'"
    env["GIT_CONFIG_PARAMETERS"] = f"{env.get('GIT_CONFIG_PARAMETERS', '')} {include}".strip()
