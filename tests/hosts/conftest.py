import pytest


@pytest.fixture
def bin_folder(tmp_path, monkeypatch):
    """All of PATH, so that no host of this machine is found. Nor are its managed settings read."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr("tierdown.hosts.claude_code.files._MANAGED", ())
    return tmp_path / "bin"
