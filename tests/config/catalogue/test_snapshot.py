import json
import subprocess
import sys

import pytest

from tests.support import ROOT
from tierdown.config.catalogue.models import load_catalogue
from tierdown.config.catalogue.snapshot import SHIPPED, user_copy
from tierdown.config.credentials import Credentials
from tierdown.config.places import locate
from tierdown.errors import ConfigError

OLD, NEW = "2001-01-01T00:00:00Z", "2999-01-01T00:00:00Z"


def write_copy(date, **providers):
    """A user's copy in which each provider has the one model `copied`."""
    index = {name: {"keys": [f"{name.upper()}_COPIED"], "models": 1, **extra} for name, extra in providers.items()}
    lines = [{"format": 1, "pi": "0", "date": date, "providers": index}]
    lines += [{"provider": name, "id": "copied", "baseUrl": "http://localhost"} for name in providers]
    user_copy(locate()).write_text("".join(json.dumps(line) + "\n" for line in lines))


def test_the_shipped_snapshot_is_what_the_script_writes(workspace):
    subprocess.run([sys.executable, ROOT / "scripts/snapshot.py", "out"], check=True, timeout=120)
    assert (workspace / "out").read_text().splitlines() == SHIPPED.read_text().splitlines()
    assert "Permission is hereby granted" in SHIPPED.with_suffix(".LICENSE").read_text()


def test_a_newer_copy_replaces_the_shipped_one_with_its_key_variables():
    write_copy(NEW, anthropic={}, fresh={})
    catalogue, credentials = load_catalogue(locate()), Credentials(locate())
    assert [model.ref for model in catalogue] == ["anthropic/copied", "fresh/copied"]
    assert credentials.access(catalogue.get("fresh/copied")).fix == "Set FRESH_COPIED."
    assert credentials.secret_variables() >= {"FRESH_COPIED", "OPENAI_API_KEY"}


def test_a_stale_copy_hides_nothing():
    shipped = [model.ref for model in load_catalogue(locate())]
    write_copy(OLD, anthropic={}, closed={})
    assert [model.ref for model in load_catalogue(locate())] == shipped


def test_one_fresh_provider_does_not_make_the_rest_of_a_copy_fresh():
    write_copy(OLD, anthropic={}, openai={"date": NEW})
    assert [model.ref for model in load_catalogue(locate()) if model.id == "copied"] == ["openai/copied"]


@pytest.mark.parametrize(
    "damage",
    [lambda text: "", lambda text: "[]\n", lambda text: text[:-20], lambda text: text.replace('t": 1', 't": 2')],
)
def test_a_damaged_copy_says_how_to_mend_it(damage):
    write_copy(NEW, anthropic={})
    path = user_copy(locate())
    path.write_text(damage(path.read_text()))
    with pytest.raises(ConfigError, match="tierdown catalogue update"):
        list(load_catalogue(locate()))
