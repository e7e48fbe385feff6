import sys

import pytest

from tierdown.config.places import locate
from tierdown.errors import Refused
from tierdown.hosts.pi.host import HOST, folder, install
from tierdown.hosts.protocol import Change


def uninstall(places, project=False, dry_run=False):
    return HOST.uninstall(places, project=project, dry_run=dry_run).changes


def state(places, project=False):
    said = " ".join(each.message for each in HOST.check(places) if str(folder(places, project=project)) in each.message)
    states = {"is installed": "current", "another release": "outdated", "not written": "foreign"}
    return next((name for words, name in states.items() if words in said), "absent")


@pytest.mark.parametrize("project", [False, True])
def test_install_and_uninstall_do_what_a_dry_run_said_and_only_once(project):
    places = locate()
    root = folder(places, project=project)
    assert root.is_relative_to(places.workspace if project else places.user)
    planned = install(places, project=project, dry_run=True)
    assert state(places, project=project) == "absent"
    assert not root.exists()
    assert install(places, project=project) == planned
    assert {change.path for change in planned} == set(root.rglob("*.ts"))
    assert state(places, project=project) == "current"
    assert state(places, project=not project) == "absent"
    assert install(places, project=project) == []

    planned = uninstall(places, project=project, dry_run=True)
    assert state(places, project=project) == "current"
    assert uninstall(places, project=project) == planned
    assert not root.parent.exists()
    assert uninstall(places, project=project) == []


def test_an_older_copy_is_brought_up_to_date(monkeypatch):
    places = locate()
    install(places)
    root = folder(places, project=False)
    (dropped := root / "engines/pi/node/dropped.ts").write_text("")
    monkeypatch.setattr(sys, "executable", '/another "python"')
    assert state(places) == "outdated"
    assert install(places) == [Change("remove", dropped), Change("update", root / "index.ts")]
    assert r'["/another \"python\"", "-P"' in (root / "index.ts").read_text()


def test_uninstall_keeps_what_it_did_not_write():
    places = locate()
    install(places)
    root = folder(places, project=False)
    kept = [root / "notes.txt", root.parent / "other.ts"]
    for path in kept:
        path.write_text("mine")
    uninstall(places)
    assert {path for path in root.parent.rglob("*") if path.is_file()} == set(kept)


@pytest.mark.parametrize("change", [install, uninstall])
@pytest.mark.parametrize("kind", ["extension", "link"])
def test_someone_elses_folder_is_left_alone(change, kind, tmp_path):
    places = locate()
    root = folder(places, project=True)
    root.mkdir(parents=True)
    if kind == "link":
        (root / "engines").symlink_to(tmp_path)
    else:
        (root / "index.ts").write_text("export default () => {};")
    assert state(places, project=True) == "foreign"
    with pytest.raises(Refused, match="not written by tierdown"):
        change(places, project=True)
    assert len(list(root.iterdir())) == 1
    assert not list(tmp_path.iterdir())
