import pytest


@pytest.fixture(autouse=True)
def bin_folder(tmp_path, monkeypatch):
    """All of PATH, so that no host of this machine is found. Nor are its managed settings read."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr("tierdown.config.claude_code._MANAGED", ())
    return tmp_path / "bin"
