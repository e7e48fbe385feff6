import pytest

from tests.writers import obey, put


@pytest.fixture
def obeying_models(server, home, repo):
    """Models that obey their task, in a repository with the file `a`. No setting names a parent or a strategy."""
    server.write_models(home)
    server.script(obey)
    put({"a": "old\n"})
