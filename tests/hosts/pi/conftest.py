import pytest

from tests.real_pi import Cast, site_in
from tierdown.config.places import Places
from tierdown.hosts.pi.host import install


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Installed once, since Pi compiles the extension anew for each folder that it is in."""
    with site_in(tmp_path_factory.mktemp("pi")) as made:
        install(Places(*[made.root] * 5, pi=made.folder, projects=()))
        yield made


@pytest.fixture
def cast(site):
    return Cast(site.server)
