"""The usual credential files, which no command reads and no snapshot holds, and how a program complains without one."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

_GIT = r"could not read (?:Username|Password) for|fatal: Authentication failed for"
_SSH = r"Permission denied \(publickey|Host key verification failed"
_NPM = r"code E40[13]\b|ENEEDAUTH|ERR_PNPM_FETCH_40[13]|YN0041|npm (?:error|ERR!) 404 .*GET \S*/@"
_PYTHON = r"lack of valid authentication credentials|HTTP status client error \(40[13]|^User for \S+:|401 Error, Cred"
_NPM_LOGIN = re.compile(r"^[^=\n]*(?:_authToken|_auth|_password)\s*=.*$", re.MULTILINE)


class Login(NamedTuple):
    path: str  # from the home folder
    complaint: str = ""  # a pattern for what a program prints without it, where that does not name the file
    variable: str = ""  # that names another place for it
    below: str = ""  # where it is, if that variable names a folder above it


_LOGINS = (
    Login(".ssh", _SSH),
    Login(".gnupg", variable="GNUPGHOME"),
    Login(".password-store"),
    Login(".local/share/keyrings"),
    Login(".aws", "Unable to locate credentials"),
    Login(".aws/credentials", variable="AWS_SHARED_CREDENTIALS_FILE"),
    Login(".azure", variable="AZURE_CONFIG_DIR"),
    Login(".config/gcloud", "default credentials were not found", "CLOUDSDK_CONFIG"),
    Login(".config/doctl"),
    Login(".oci"),
    Login(".terraform.d/credentials.tfrc.json"),
    Login(".vault-token"),
    Login(".git-credentials", _GIT),
    Login(".config/git/credentials", _GIT, "XDG_CONFIG_HOME", "git/credentials"),
    Login(".config/gh", _GIT, "GH_CONFIG_DIR"),
    Login(".config/glab-cli", _GIT),
    Login(".netrc", f"{_GIT}|{_PYTHON}", "NETRC"),
    Login(".npmrc", _NPM, "NPM_CONFIG_USERCONFIG"),
    Login(".pypirc"),
    Login(".config/pypoetry/auth.toml", "Authorization error accessing"),
    Login(".local/share/uv/credentials", _PYTHON),
    Login(".cargo/credentials.toml", "no token found for", "CARGO_HOME", "credentials.toml"),
    Login(".cargo/credentials", "no token found for", "CARGO_HOME", "credentials"),
    Login(".gem/credentials"),
    Login(".docker/config.json", "pull access denied", "DOCKER_CONFIG", "config.json"),
    Login(".config/containers/auth.json"),
    Login(".kube", variable="KUBECONFIG"),
    Login(".claude/.credentials.json", variable="CLAUDE_CONFIG_DIR", below=".credentials.json"),
    Login(".claude.json"),
    Login(".codex/auth.json", variable="CODEX_HOME", below="auth.json"),
    Login(".local/share/opencode/auth.json", variable="XDG_DATA_HOME", below="opencode/auth.json"),
    Login(".gemini/oauth_creds.json"),
)


def login_paths(home: Path, env: Mapping[str, str]) -> Iterator[tuple[Path, Login]]:
    """Each place where this user may have a login."""
    yield from _usual_paths(home)
    for login in (login for login in _LOGINS if login.variable in env):
        for moved in filter(os.path.isabs, env[login.variable].split(os.pathsep)):
            yield Path(moved, login.below), login


@cache  # every launch asks
def _usual_paths(home: Path) -> tuple[tuple[Path, Login], ...]:
    return tuple((home / login.path, login) for login in _LOGINS)


def is_present(path: Path, login: Login) -> bool:
    if login.path == ".npmrc":  # which often only names a registry or a prefix
        return _NPM_LOGIN.search(text_of(path)) is not None
    return os.path.isfile(path) or os.path.isdir(path)


def npm_settings_without_logins(npmrc: Path) -> str:
    return _NPM_LOGIN.sub("", text_of(npmrc))


def text_of(path: Path) -> str:
    """A file's text, or nothing if there is no such file."""
    with suppress(OSError):
        if path.is_file():
            return path.read_text(errors="replace")
    return ""
