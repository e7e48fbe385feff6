"""The real Pi in a real terminal, which tmux plays."""

import shlex
import subprocess
import tempfile

from tests.real_pi import OPUS
from tests.support import eventually


class Terminal:
    def __init__(self, site, workspace, columns, lines=36):
        self._folder = tempfile.TemporaryDirectory(dir="/tmp")  # the path of a socket must be short
        self._command = ["tmux", "-u", "-f", "/dev/null", "-S", f"{self._folder.name}/tmux"]
        self._env = site.env(COLORTERM="truecolor")
        pi = shlex.join(site.command("--model", OPUS, "--thinking", "high", "--no-session"))
        self.tmux("new-session", "-d", "-x", str(columns), "-y", str(lines), "-c", str(workspace), f"exec {pi}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.tmux("kill-server")
        finally:
            self._folder.cleanup()

    def tmux(self, *args):
        return subprocess.run([*self._command, *args], env=self._env, check=True, capture_output=True, text=True).stdout

    def resize(self, columns):
        self.tmux("resize-window", "-x", str(columns))

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.press("-l", text)

    def enter(self, text):
        self.type(text)
        self.shows(text[-40:])
        self.press("Enter")

    def shows(self, *texts, without=()):
        """The screen, once it has all of `texts` and none of `without`."""

        def screen_if_so():
            screen = self.screen()
            return all(text in screen for text in texts) and not any(text in screen for text in without) and screen

        try:
            return eventually(screen_if_so)
        except AssertionError:
            raise AssertionError(f"Wanted {texts} without {without} on this screen:\n{self.screen()}") from None
