"""Every test gets a scratch home and no keys, and can reach only loopback."""

import ipaddress
import os
import re
import socket
import subprocess
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from tests import serving
from tests.guarded import backend, bubblewrap, landlock, no_backend  # noqa: F401

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_KEPT = re.compile(r"PATH|LANG|LC_\w+|TMPDIR|PYTEST_\w+|TZ")
ORIGINAL_ENV = dict(os.environ)
tempfile.gettempdir()  # settles on its folder now, before a test sets TMPDIR


@pytest.fixture(autouse=True)
def home(request, tmp_path_factory, monkeypatch):
    """TIERDOWN_HOME. HOME is another scratch folder, and the rest of the environment is cleared."""
    root = tmp_path_factory.mktemp("user")
    for name in list(os.environ):
        if not _KEPT.fullmatch(name):
            monkeypatch.delenv(name)
    (root / "home").mkdir()
    (root / "tierdown").mkdir()
    monkeypatch.setenv("HOME", str(root / "home"))
    monkeypatch.setenv("TIERDOWN_HOME", str(root / "tierdown"))
    if "tmp_path" in request.fixturenames:  # so that the guard lets a command leave a sign there
        monkeypatch.setenv("TMPDIR", str(request.getfixturevalue("tmp_path")))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    # A subprocess that tried a hosted provider would meet this closed port instead.
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")
    return root / "tierdown"


@pytest.fixture(autouse=True)
def workspace(tmp_path_factory, monkeypatch):
    """An empty current folder."""
    folder = tmp_path_factory.mktemp("workspace")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def repo(workspace):
    """The workspace as a git repository."""
    subprocess.run(["git", "init", "-q", "-b", "main"], check=True)
    subprocess.run(["git", "config", "user.name", "test"], check=True)
    subprocess.run(["git", "config", "user.email", "test@example.invalid"], check=True)
    return workspace


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    connect = socket.socket.connect

    def guarded(self, address):
        if self.family != socket.AF_UNIX and address[0] != "localhost":
            assert ipaddress.ip_address(address[0]).is_loopback, f"a test tried to reach {address}"
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", guarded)


@pytest.fixture
def ask_unnoticed(workspace, tmp_path):
    """A command that asks a server about the user's file `a`. Nothing about it tells that it reads that file."""
    (tmp_path / "site").symlink_to(workspace)
    with serving.serving("site/a", tmp_path) as command_line:
        yield command_line


@pytest.fixture
def server():
    """The scripted model server, on loopback."""
    from tierdown.testing import ScriptedServer

    with ScriptedServer() as scripted:
        yield scripted


@pytest.fixture
def scripted(server, home):
    """The server, with models.json pointing at it, a parent in the settings, and no wait before a retry.

    The strategy is the plain ladder, so that no shipped result decides where a child starts.
    """
    server.write_models(home)
    (home / "config.toml").write_text(
        f'parent = "{server.model("anthropic-messages")}"\nparent_thinking = "high"\nretry_delay = 0\n'
        'strategy = "ladder"\n'
    )
    return server


@pytest.fixture
def busy_repo(repo, scripted):
    """A repository with uncommitted and untracked files, and children that run the commands in their task."""
    from tests.writers import LINES, obey, put, sh

    scripted.script(obey)
    put({"a": "a\n", "b": "b\n", "lines": LINES, "dirty": "d\n", "sub/c": "c\n", ".gitignore": "*.log\n.env\n"})
    sh("git add . && git commit -qm start")
    put({"dirty": "mine\n", "untracked": "mine\n"})
    return repo
