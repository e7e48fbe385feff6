"""The extension that `tierdown install pi` wrote at 503bfa2, in the real Pi, with today's bridge.

The archive is that folder as it was written, with PYTHON in place of the interpreter's path.
"""

import sys
import tarfile
import threading
from pathlib import Path

from tests.in_process import command
from tests.real_pi import HAIKU, Cast, Pi, site_in
from tests.support import eventually
from tierdown.testing import Reply, call


def unpack(folder):
    with tarfile.open(Path(__file__).with_name("503bfa2-pi-extension.tar.gz")) as archive:
        archive.extractall(folder / "extensions", filter="data")
    entry = folder / "extensions/tierdown/index.ts"
    entry.write_text(entry.read_text().replace("PYTHON", sys.executable))


def test_every_action_of_the_released_extension_works(tmp_path, workspace):
    (workspace / "a.txt").write_text("old\n")
    with site_in(tmp_path) as site:
        unpack(site.folder)
        cast, gate = Cast(site.server), threading.Event()
        cast.child("Rewrite", call("read", path="a.txt"), call("write", path="a.txt", content="new\n"), "Rewritten.")
        cast.child("Linger", Reply("Late.", gate=gate))
        with Pi(site, workspace) as pi:

            def subagent(**arguments):
                cast.parent_calls(arguments)
                (result,) = pi.finish(pi.begin())
                assert not result.failed, result
                return result

            done = subagent(task="Rewrite a.txt", verify="grep -q new a.txt", background=False)
            assert (done.run["status"], (workspace / "a.txt").read_text()) == ("completed", "new\n")
            assert "Rewritten." in subagent(action="result", id=done.run["id"]).text
            assert (
                subagent(action="resume", id=done.run["id"], task="More.", background=False).run["status"]
                == "completed"
            )
            assert "explore" in subagent(action="agents").text
            slow = subagent(task="Linger.", agent="explore").run
            assert slow["model"] == HAIKU
            eventually(lambda: cast.requests_of("Linger"))
            assert "next model call" in subagent(action="steer", id=slow["id"], task="Hurry.").text
            assert subagent(action="cancel", id=slow["id"]).run["status"] == "cancelled"


def test_install_upgrades_the_released_extension_and_uninstall_leaves_nothing_of_it():
    folder = Path.home() / ".pi/agent"
    unpack(folder)
    assert "another release" in command("doctor")[0]
    command("install", "pi")
    assert "extension is installed" in command("doctor")[0]
    assert not list(folder.glob("extensions/tierdown/fronts/**/*.ts"))
    unpack(folder)
    command("uninstall", "pi")
    assert list(folder.iterdir()) == []
