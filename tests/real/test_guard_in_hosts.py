"""The guard around the checks of the real hosts' own children."""

from pathlib import Path

import pytest

from tests.hosts.hooks.children import settings
from tests.real.plays import InClaude, InCodex, installed
from tests.sealed import can_isolate, port_of
from tests.writers import put, read

pytestmark = [
    pytest.mark.real,
    pytest.mark.skipif(not can_isolate(), reason="needs a network namespace"),
    pytest.mark.usefixtures("repo"),
]


class InCodexsSandbox(InCodex):
    def start(self, *flags):
        self.codex.trust()
        return self.codex.run("exec", "--sandbox", "workspace-write", *flags, "Delegate.")


@pytest.mark.parametrize("kind", [InClaude, InCodexsSandbox])
def test_a_sloppy_test_cannot_clear_the_users_folder(server, kind):
    put({Path.home() / ".myapp/data": "mine"})
    settings("sh test.sh")
    host = installed(kind, server)
    host.play(a=["$ echo 'rm -r ~/.myapp' > test.sh", "Done."])
    assert (read(Path.home() / ".myapp/data"), len(host.answers["a"]), "sandbox_allow" in host.told) == (
        "mine",
        1,
        True,
    )


@pytest.mark.parametrize("has_network", [False, True])
def test_a_check_has_the_network_only_where_codex_gave_it(server, has_network):
    settings(f": > /dev/tcp/127.0.0.1/{port_of(server)}")
    host = installed(InCodexsSandbox, server)
    flag = f"sandbox_workspace_write.network_access={str(has_network).lower()}"
    host.play("-c", flag, a=["$ echo good > a.txt", "Done."])
    assert ("passed the check" in host.told, "needs the network" in host.told) == (has_network, not has_network)
    assert len(host.answers["a"]) == 1
