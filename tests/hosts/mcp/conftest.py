import pytest


@pytest.fixture
def server(server, home):
    server.write_models(home)
    return server
