"""The real OpenCode, set up to run offline against the scripted server.

No model is named, so OpenCode picks its default among those of the account. Version 1 prefers a Sonnet, and version 2
takes the newest release. Of all Anthropic's models neither pick has a smaller one in its version, so each account is
narrowed to where it has.
"""

import json
import subprocess
from pathlib import Path
from types import MappingProxyType

from tests.sealed import DUMMY_KEY, Sealed, port_of
from tests.support import TOOLS

OPENCODE = TOOLS / "hosts/node_modules/.bin/opencode"
OPUS, SONNET, HAIKU = "claude-opus-5-5", "claude-sonnet-5-5", "claude-haiku-5-5"
AFTER_OPUS_5 = (OPUS, f"{OPUS}-fast", SONNET, HAIKU, "claude-fable-5-1")
OFFLINE = {f"OPENCODE_DISABLE_{what}": 1 for what in ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")}


class OpenCode:
    program = OPENCODE
    account = MappingProxyType({"whitelist": (OPUS, SONNET, HAIKU)})

    def __init__(self, server, *, has_every_model=False, **settings):
        self.server, folder = server, Path.home() / ".config/opencode"
        self.skip_download(folder)
        provider = {
            "options": {"baseURL": f"{server.base_url('anthropic-messages')}/v1", "apiKey": DUMMY_KEY},
            **({} if has_every_model else self.account),
        }
        settings |= {"provider": {"anthropic": provider}, "enabled_providers": ["anthropic"]}
        (folder / "opencode.json").write_text(json.dumps(settings))

    @staticmethod
    def skip_download(folder):
        """OpenCode installs its plugin package in each folder of settings that seems to lack it."""
        (folder / "node_modules").mkdir(parents=True, exist_ok=True)
        needs = {"dependencies": {"@opencode-ai/plugin": "*"}}
        (folder / "package.json").write_text(json.dumps(needs))
        (folder / "package-lock.json").write_text(json.dumps({"packages": {"": needs}}))

    def run(self, *argv):
        with Sealed(port_of(self.server)) as sealed:
            options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 170}
            done = subprocess.run(sealed.command(self.program, "run", *argv), env=sealed.env(**OFFLINE), **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


class OpenCode2(OpenCode):
    """Version 2, which reads the same settings."""

    program = TOOLS / "opencode2/node_modules/.bin/opencode"
    account = MappingProxyType({"models": {model: {"status": "deprecated"} for model in AFTER_OPUS_5}})
