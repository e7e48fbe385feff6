import pytest

from tests.engines.native.rig import Rig
from tierdown.testing import APIS


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
async def rig(server):
    made = Rig(server)
    yield made
    await made.engine.aclose()
